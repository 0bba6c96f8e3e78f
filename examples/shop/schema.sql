create table products as
select id,
       (array['green', 'black', 'smoked', 'jasmine', 'iron'])[id % 5 + 1] || ' '
           || (array['tea', 'teapot', 'cup', 'kettle', 'strainer', 'caddy', 'tray'])[id % 7 + 1]
           || ' no. ' || id as name,
       300 + id * 37 % 4000 as cents
from generate_series(1, 400) as id;
alter table products add primary key (id);

create table reviews as
select id % 400 + 1 as product, id * 7 % 5 + 1 as stars from generate_series(1, 100000) as id;

-- Customers 1 to 9 have a few items each. Customer 10 has forty.
create table cart_items as
select customer, (customer * 31 + item * 7) % 400 + 1 as product, item % 3 + 1 as quantity
from generate_series(1, 10) as customer, generate_series(1, 40) as item
where customer = 10 or item <= 2 + customer % 3;

vacuum analyze;
