# Records each example's outcome under RSpec, and can narrow the run. It adds no formatter.
module Loopwatch
  module RSpecHook
    OUTCOMES = { passed: "passed", failed: "failed" }.freeze

    class << self
      attr_accessor :report

      def record(examples)
        unnamed = Hash.new(0)
        examples.sort_by { |example| example.metadata[:scoped_id].split(":").map(&:to_i) }.each do |example|
          file = report.relative(example.metadata[:rerun_file_path])
          name = example.full_description
          # RSpec names such an example after its last matcher or its line, and both can change.
          if example.metadata[:description_args].first.to_s.empty?
            group = example.example_group.metadata[:full_description]
            name = "#{group} ##{unnamed[[file, group]] += 1}"
          end
          outcome = OUTCOMES.fetch(example.execution_result.status, "skipped")
          report.results << ["#{file}::#{name}", ::RSpec.configuration.dry_run? ? "skipped" : outcome]
        end
      end
    end

    module Runner
      def run(*)
        return super if @options.options[:runner] # It was asked for --version, --init or the like.

        report = ReportFile.begin
        return super unless report

        WATCH.disable
        RSpecHook.report = report
        ::RSpec::Core::Configuration.prepend(Configuration)
        code = super
        RSpecHook.record(::RSpec.configuration.reporter.examples)
        report.finish(::RSpec.world.wants_to_quit ? "RSpec stopped before it had run every test" : "")
        RSpecHook.report = nil
        code
      end
    end

    module Configuration
      def files_to_run
        report = RSpecHook.report
        report&.only ? super.select { |file| report.wants?(file) } : super
      end

      def fail_fast
        RSpecHook.report && ENV.key?("LOOPWATCH_KEEP_GOING") ? nil : super
      end

      private

      def load_file_handling_errors(method, file)
        return super unless RSpecHook.report && method == :load

        world = ::RSpec.world
        failed_before = world.wants_to_quit
        world.wants_to_quit = false
        super
        RSpecHook.report.results << [RSpecHook.report.relative(file), "failed"] if world.wants_to_quit
        world.wants_to_quit ||= failed_before
      end
    end
  end
end

RSpec::Core::Runner.prepend(Loopwatch::RSpecHook::Runner)
