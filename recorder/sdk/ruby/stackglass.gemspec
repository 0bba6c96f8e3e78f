# frozen_string_literal: true

require_relative 'lib/stackglass/version'

Gem::Specification.new do |spec|
  spec.name = 'stackglass'
  spec.version = Stackglass::VERSION
  spec.summary = 'Spans, block profiling and Rack middleware for the stackglass profiler'
  spec.authors = ['The stackglass project']
  spec.license = 'MIT'
  spec.required_ruby_version = '>= 3.1'
  spec.files = Dir.glob('lib/**/*.rb', base: __dir__)
  spec.add_dependency 'fiddle', '~> 1.1'
end
