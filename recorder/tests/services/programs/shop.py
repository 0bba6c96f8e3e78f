import os
import sqlite3

import psycopg2
import pymysql
import redis
from flask import Flask, request
from werkzeug.serving import make_server

app = Flask(__name__)


@app.get("/items/<int:count>")
def items(count):
    word = request.args["word"]
    postgres = psycopg2.connect()
    mariadb = pymysql.connect(host="127.0.0.1", port=int(os.environ["MYSQL_PORT"]))
    sqlite = sqlite3.connect(":memory:")
    pipeline = redis.Redis("127.0.0.1", int(os.environ["REDIS_PORT"])).pipeline().set(word, word)
    for _ in range(count):
        postgres.cursor().execute(f"SELECT '{word}' AS pg_plain")
        postgres.cursor().execute("SELECT %s AS pg_prepared", [word])
        mariadb.cursor().execute("SELECT %s AS my_plain", [word])
        sqlite.execute("SELECT ? AS lite_plain", [word]).fetchall()
        pipeline.get(word)
    postgres.commit()
    return pipeline.execute()[-1]


server = make_server("127.0.0.1", 0, app, threaded=True)
print(os.getpid(), server.server_port, flush=True)
server.serve_forever()
