"""Servers on loopback that tests start: model providers, MCP, PostgreSQL and a proxy."""
