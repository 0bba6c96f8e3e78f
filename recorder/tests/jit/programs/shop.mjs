// Its argument names the job to do. A character beyond 16 bits, 𝑥, takes two units of the source.
import { mkdirSync, readSync, writeSync } from 'node:fs';
import { taxOf } from '@acme/tax';

function trace() {
  const places = new Error().stack.matchAll(/shop\.mjs:(\d+)/g);
  writeSync(1, `${Array.from(places, (it) => it[1]).slice(1).join(' ')}\n`);
  return 'mark';
}

const buffer = Buffer.alloc(1);
const cart = {
  get total() {
    return mkdirSync(trace()) ?? readSync(0, buffer);
  },
};

function* 合計() {
  try {
    throw new Error('expected');
  } catch {
    yield [1].map(() => {
      return cart.total;
    });
  }
}

class Größe {
  constructor() {
    this.sizes = 合計().next();
  }
}

function firstLeaf(value) {
  value += 3;
  return value / Math.sqrt(value + 5) / Math.sqrt(value + 7); // The slow line.
}

function secondLeaf(value) {
  return value / Math.sqrt(value + 9) / Math.sqrt(value + 11);
}

function one(value) {
  return firstLeaf(value);
}

function other(value) {
  return secondLeaf(value);
}

function alternate(value) {
  for (let n = 0; n < 1e5; n++) value = other(one(value));
  return value;
}

function library() {
  let [kept, value] = [[], 1];
  while (isBefore(0.6)) {
    value = taxOf(value);
    kept = kept.length > 1e5 ? [] : kept;
    for (let n = 0; n < 5000; n++) kept.push({ value });
  }
}

function isBefore(seconds) {
  return process.cpuUsage().user < seconds * 1e6;
}

const job = process.argv[2];
if (job === 'trace') {
  new Größe();
} else if (job === 'library') {
  library();
} else if (job === 'forever') {
  const timer = setInterval(() => alternate(1.5) + alternate(2.5), 0);
  process.stdin.on('end', () => clearInterval(timer)).resume();
  writeSync(1, 'ready\n');
} else {
  writeSync(1, `${process.pid}\n`);
  for (let value = 1.5; isBefore(1);) value = alternate(value);
}
