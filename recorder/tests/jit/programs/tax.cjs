exports.taxOf = function taxOf(value) {
  for (let n = 0; n < 1e5; n++) value = (Math.imul(value, 31) ^ (value >>> 7)) + n;
  return value;
};
