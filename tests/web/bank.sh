#!/bin/sh
# A driver with nothing but curl: it pays the oldest bill. Run as: bank.sh URL, with ENACTOR_TOKEN set.
set -eu
base=$1

api() {
    path=$1
    shift
    curl --silent --fail --noproxy '*' --header "Authorization: Bearer $ENACTOR_TOKEN" "$@" "${base}api/$path"
}
field() { sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }

workitem=$(api 'inbox?kind=bank&limit=1' | field workitem)
started=$(api "workitems/$workitem/start" --data '{"by": "shell", "safety": "idempotent", "timeout_seconds": 600}')
ticket=$(echo "$started" | field ticket)
key=$(echo "$started" | field key)
api "workitems/$workitem/complete" --data "{\"ticket\": \"$ticket\", \"binding\": {\"receipt\": \"$key\"}}"
