const express = require("express");
const Redis = require("ioredis");
const mysql = require("mysql2/promise");
const pg = require("pg");

const postgres = new pg.Pool({ max: 2 });
const mariadb = mysql.createPool({ host: "127.0.0.1", port: process.env.MYSQL_PORT, connectionLimit: 2 });
const redis = new Redis(process.env.REDIS_PORT, "127.0.0.1", { disableClientInfo: true });

const app = express().get("/items/:count", async (request, response) => {
  const { word } = request.query;
  const pipeline = redis.pipeline().set(word, word);
  for (let left = request.params.count; left > 0; left--) {
    await postgres.query(`SELECT '${word}' AS pg_plain`);
    await postgres.query({ name: "item", text: "SELECT $1 AS pg_prepared", values: [word] });
    await mariadb.query("SELECT ? AS my_plain", [word]);
    await mariadb.execute("SELECT ? AS my_prepared", [word]);
    pipeline.get(word);
  }
  response.send((await pipeline.exec()).at(-1)[1]);
});

const server = app.listen(0, "127.0.0.1", () => console.log(`${process.pid} ${server.address().port}`));
