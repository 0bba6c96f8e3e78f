# frozen_string_literal: true

require 'puma'
require 'puma/server'

def wait_until_told
  sleep 0.01 until File.exist?('told')
  sleep 0.1
end

app = lambda do |env|
  File.write(env['PATH_INFO'].delete_prefix('/'), '')
  wait_until_told if env['PATH_INFO'] == '/until-told'
  sleep if env['PATH_INFO'] == '/forever'
  [200, { 'content-length' => '2' }, ['ok']]
end

server = Puma::Server.new(app)
server.min_threads = server.max_threads = 1
$stdout.sync = true
puts "#{Process.pid} #{server.add_tcp_listener('127.0.0.1', 0).addr[1]}"
server.run.join
