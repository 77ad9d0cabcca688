"""The store on a PostgreSQL server. Only `urls` can be imported without psycopg."""
