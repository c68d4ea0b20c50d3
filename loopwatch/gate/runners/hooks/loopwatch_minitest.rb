# Records each test's outcome under minitest, and can narrow the run. It adds no reporter.
module Loopwatch
  module MinitestHook
    class << self
      attr_accessor :report, :reporter

      def narrow
        ::Minitest::Runnable.runnables.select! do |suite|
          tests = suite.public_instance_methods.grep(/^test_/)
          tests.any? { |name| report.wants?(suite.instance_method(name).source_location&.first.to_s) }
        end
      end

      def record(result)
        file = report.relative(result.source_location.first.to_s)
        name = result.name.sub(/\Atest_\d{4}_/, "") # A spec's number changes when one is added before it.
        outcome = result.passed? ? "passed" : "failed"
        report.results << ["#{file}::#{result.klass}::#{name}", result.skipped? ? "skipped" : outcome]
      end
    end

    module Runner
      def run(*)
        report = ReportFile.begin
        return super unless report

        WATCH.disable
        MinitestHook.report = report
        MinitestHook.narrow if report.only
        passed = super
        report.finish
        MinitestHook.report = nil
        passed
      end
    end

    module Reporter
      def start
        MinitestHook.reporter ||= self # Any later one belongs to a test.
        super
      end

      def record(result)
        ours = MinitestHook.report && equal?(MinitestHook.reporter)
        MinitestHook.record(result) if ours && result.respond_to?(:klass)
        super
      end
    end
  end
end

Minitest.singleton_class.prepend(Loopwatch::MinitestHook::Runner)
Minitest::CompositeReporter.prepend(Loopwatch::MinitestHook::Reporter)
