# frozen_string_literal: true

require 'mysql2'
require 'pg'
require 'puma'
require 'puma/server'
require 'redis'
require 'sqlite3'

def ask_postgres(count, word)
  postgres = PG.connect
  postgres.prepare('item', 'SELECT $1 AS pg_prepared')
  count.times { postgres.exec("SELECT '#{word}' AS pg_plain") }
  count.times { postgres.exec_prepared('item', [word]) }
end

def ask_mariadb(count, word)
  mariadb = Mysql2::Client.new(host: '127.0.0.1', port: ENV.fetch('MYSQL_PORT').to_i)
  prepared = mariadb.prepare('SELECT ? AS my_prepared')
  count.times { mariadb.query("SELECT '#{word}' AS my_plain") }
  count.times { prepared.execute(word).to_a }
end

def ask_sqlite(count, word)
  sqlite = SQLite3::Database.new(':memory:')
  count.times { sqlite.execute("SELECT '#{word}' AS lite_plain") }
end

def ask_redis(count, word)
  redis = Redis.new(host: '127.0.0.1', port: ENV.fetch('REDIS_PORT').to_i)
  redis.set(word, word)
  redis.pipelined { |pipeline| count.times { pipeline.get(word) } }.last
end

app = lambda do |env|
  arguments = [env['PATH_INFO'][/\d+/].to_i, env['QUERY_STRING'].delete_prefix('word=')]
  ask_postgres(*arguments)
  ask_mariadb(*arguments)
  ask_sqlite(*arguments)
  word = ask_redis(*arguments)
  [200, { 'content-length' => word.size.to_s }, [word]]
end

server = Puma::Server.new(app)
$stdout.sync = true
puts "#{Process.pid} #{server.add_tcp_listener('127.0.0.1', 0).addr[1]}"
server.run.join
