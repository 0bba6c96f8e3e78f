// A hot function that V8 compiles while the program runs.
/** @param {number} n @returns {number} */
function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function driver() {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 700000) fibonacci(25);
}

driver();
console.log("{}");
