# frozen_string_literal: true

# Works in every kind of method, for as many seconds as its argument says.
def work = 3000.times { |number| number.to_s =~ /9/ }

# A module to include.
module Greeting
  def greet = work
  def self.direct = work
end

module Shop
  # It has instance variables before it has any method.
  class Cart
    @count = 0
    include Greeting
    def self.load = work
    def +(_other) = work && self
    def ordered = [3, 1].sort_by { work }
    define_method(:defined) { work }

    # Its line table needs more than one block.
    class_eval(['def long', *['rand'] * 300, 'work', 'end'].join("\n"), __FILE__, __LINE__)
  end
end

cart = Shop::Cart.new
single = Shop::Cart.new.extend(Comparable)
def single.own = work
anonymous = Class.new { def run = work }.new
fiber = Fiber.new { loop { Fiber.yield(cart.greet) } }
puts Process.pid
$stdout.flush
last = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + ARGV[0].to_f
while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < last
  Greeting.direct
  Shop::Cart.load
  cart += 1
  %i[ordered defined long].each { |name| cart.send(name) }
  single.own
  anonymous.run
  fiber.resume
  File.read(__FILE__)
end
