const assert = require("node:assert");
const { readFileSync } = require("node:fs");
const { inspect } = require("node:util");

const express = require("express");
const pg = require("pg");

const pool = new pg.Pool({ max: 2 });
const cpuTime = () => Number(readFileSync("/proc/thread-self/schedstat", "utf8").split(" ")[0]);

const app = express();
app.get("/slow/:id", async (request, response) => {
  assert.equal(inspect(Promise.resolve(1)), "Promise { 1 }");
  await pool.query("SELECT pg_sleep(0.1) AS slow");
  response.send("ok");
});
app.get("/quick/:id", async (request, response) => {
  for (let left = 3; left > 0; left--) await pool.query("SELECT 1 AS quick");
  response.send("ok");
});
app.get("/client/:id", async (request, response) => {
  const client = await pool.connect();
  await client.query("SELECT 1 AS client");
  client.release();
  response.send("ok");
});
app.get("/callback/:id", (request, response) => {
  pool.query("SELECT 1 AS callback", () => response.send("ok"));
});
// It answers with the nanoseconds of CPU time that it has used.
app.get("/compute/:id", (request, response) => {
  setTimeout(() => {
    const began = cpuTime();
    while (cpuTime() - began < 150e6) Array.from({ length: 10000 }, Math.random);
    response.send(String(cpuTime() - began));
  }, 30);
});
app.use((request, response) => response.send("ok"));

const server = app.listen(0, "127.0.0.1", () => console.log(`${process.pid} ${server.address().port}`));
