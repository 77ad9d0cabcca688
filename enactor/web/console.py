"""The console's page."""

from fastapi import APIRouter

from enactor.web.routing import data_router

router = APIRouter(include_in_schema=False)
"""The page and its files, which need no token."""

data = data_router("console")
"""Data for the page alone, under /api and behind the token. These routes are tried before the API's own."""
