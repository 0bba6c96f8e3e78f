# frozen_string_literal: true

require 'erb'
require 'json'
require 'pg'

# A small shop with three pages, each slow in its own way. It knows nothing of the profiler.
module Shop
  # A connection for each thread, found through libpq's PG* variables.
  module Database
    def database
      Thread.current[:database] ||= PG.connect
    end
  end

  # Asks the database once for each item, where one join would do.
  class Cart
    include Database

    def initialize(customer)
      @customer = customer
    end

    def items
      database.exec_params('select product, quantity from cart_items where customer = $1', [@customer])
              .map { |item| item.merge(product(item['product']), rating(item['product'])) }
    end

    private

    def product(id)
      database.exec_params('select name, cents from products where id = $1', [id]).first
    end

    # The reviews have no index, so each call reads them all.
    def rating(id)
      database.exec_params('select round(avg(stars), 1) as stars from reviews where product = $1', [id]).first
    end
  end

  # Spends its time in Ruby.
  class Catalogue
    include Database

    def search(word)
      database.exec('select name, cents from products').min_by(20) { |product| distance(word, product['name']) }
    end

    private

    def distance(word, name)
      word.each_char.with_index(1).reduce((0..name.size).to_a) do |above, (letter, row)|
        name.each_char.with_index.reduce([row]) do |cells, (other, column)|
          cells << [cells.last + 1, above[column + 1] + 1, above[column] + (letter == other ? 0 : 1)].min
        end
      end.last
    end
  end

  # Some Ruby, then a wait of 50 ms.
  class Checkout
    include Database

    COUPONS = [3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59].freeze

    def complete
      coupons = best_coupons(200)
      charge
      { coupons: }
    end

    private

    def best_coupons(limit)
      choices = (1..COUPONS.size).flat_map { |count| COUPONS.combination(count).to_a }
      choices.min_by { |choice| (limit - choice.sum).abs }
    end

    def charge
      database.exec('select pg_sleep(0.05)')
    end
  end

  # The Rack application.
  class App
    TABLE = ERB.new(<<~HTML)
      <table><% rows.each do |row| %>
        <tr><% row.each_value do |value| %><td><%= ERB::Util.h(value) %></td><% end %></tr>
      <% end %></table>
    HTML

    def call(env)
      query = Rack::Utils.parse_query(env['QUERY_STRING'])
      case env['PATH_INFO']
      when '/cart' then page(Cart.new(query['customer'].to_i).items)
      when '/search' then page(Catalogue.new.search(query['q'].to_s))
      when '/checkout' then [200, { 'content-type' => 'application/json' }, [JSON.generate(Checkout.new.complete)]]
      else [404, { 'content-type' => 'text/plain' }, ["Try /cart?customer=1, /search?q=tea or /checkout\n"]]
      end
    end

    private

    def page(rows)
      [200, { 'content-type' => 'text/html' }, [TABLE.result_with_hash(rows:)]]
    end
  end
end
