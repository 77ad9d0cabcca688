"""Enactor beside LangGraph, DBOS and Burr.

`cases` lists what is measured, `workloads` takes and checks a measurement, and `table` judges the results. Each
`with_*` module does the workloads in one engine, and calls on a `Trial` for the work and the stopwatch.

The same things are timed for every engine:

| Workload | From | To |
|---|---|---|
| chain, agent, fleet | The call that starts the run, or all the runs | Its return |
| resume | Before the store of a killed run is opened | The first tool call |
| fork | The call that forks a finished run at a known point, in a store that is open | The first tool call |

Importing an engine, defining the workflow and creating the schema are outside those spans.
"""
