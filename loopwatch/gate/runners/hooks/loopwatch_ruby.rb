# Loaded by each Ruby that a check starts. It waits for a test runner's classes to be defined.
# It loads no library, since Bundler refuses to start if a gem is already there in another version.
module Loopwatch
  # The file in which a runner leaves its results. It is empty until the runner finishes.
  class ReportFile
    attr_reader :results, :only

    # Nil in a process that is no part of the check.
    def self.begin
      # Runners that the tests themselves start must not find this.
      folder = ENV.delete("LOOPWATCH_REPORTS")
      folder && new(folder)
    end

    def initialize(folder)
      @path = File.join(folder, "#{Random.new.bytes(8).unpack1("H*")}.json")
      @tree = File.join(ENV.fetch("LOOPWATCH_TREE"), "")
      @results = []
      @names = {}
      list = File.join(folder, "only")
      @only = File.exist?(list) ? File.binread(list).split("\n") : nil
      File.write(@path, "")
    end

    # From the top of the tree, so that a clone gives the same names. Outside it, the name alone.
    def relative(file)
      @names[file] ||= begin
        real = File.exist?(file) ? File.realpath(file) : File.expand_path(file)
        real.start_with?(@tree) ? real.delete_prefix(@tree) : File.basename(file)
      end
    end

    def wants?(file)
      @only.nil? || @only.include?(relative(file).b)
    end

    def finish(crash = "")
      pairs = @results.map { |id, outcome| "[#{quote(id)},#{quote(outcome)}]" }
      File.binwrite(@path, %({"results":[#{pairs.join(",")}],"crash":#{quote(crash)},"narrowed":#{!@only.nil?}}))
    end

    private

    def quote(text)
      %("#{text.b.gsub(/["\\\x00-\x1f]/n) { |character| format("\\u%04x", character.ord) }}")
    end
  end

  HOOKS = { "RSpec::Core::Runner" => "loopwatch_rspec", "Minitest::CompositeReporter" => "loopwatch_minitest" }
  NAME_OF = Module.instance_method(:name) # A class may have a `name` of its own.

  WATCH = TracePoint.new(:end) do |event|
    hook = HOOKS.delete(NAME_OF.bind(event.self).call)
    require File.join(__dir__, hook) if hook
  end
  WATCH.enable if ENV.key?("LOOPWATCH_REPORTS")
end
