# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = 'stackglass'
  spec.version = '0.1.0'
  spec.summary = 'Spans, block profiling and Rack middleware for the stackglass profiler'
  spec.authors = ['The stackglass project']
  spec.license = 'MIT'
  spec.required_ruby_version = '>= 3.1'
  spec.files = Dir.glob('lib/**/*.rb', base: __dir__)
  spec.add_dependency 'fiddle', '~> 1.1'
end
