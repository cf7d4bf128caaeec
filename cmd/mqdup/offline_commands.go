package main

import (
	"github.com/spf13/cobra"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/cli"
)

func newValidateCommand(c cli.Console) *cobra.Command {
	command := &cobra.Command{
		Use:     "validate FILE|DIRECTORY...",
		Short:   "Check scenario files, and start nothing",
		Example: "  mqdup validate scenario.yaml",
		RunE:    func(_ *cobra.Command, args []string) error { return c.Validate(args) },
	}
	acceptScenarioArgs(command)
	return command
}

func newDoctorCommand(c cli.Console) *cobra.Command {
	return &cobra.Command{
		Use:     "doctor",
		Short:   "Show how each server can run on this machine, and what to install",
		Example: "  mqdup doctor",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return c.Doctor() },
	}
}

func newFaultsCommand(c cli.Console) *cobra.Command {
	return &cobra.Command{
		Use:     "faults",
		Short:   "List the faults",
		Example: "  mqdup faults",
		Args:    cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			for _, fault := range inject.Faults() {
				selection := "by name"
				if fault.Default {
					selection = "default"
				}
				c.Printf("%-20s %-8s %s\n", fault.Name, selection, fault.Summary)
			}
		},
	}
}

func newInitCommand(c cli.Console) *cobra.Command {
	var broker string
	var stores []string
	command := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented scenario to start from, and the schema for editors",
		Example: `  mqdup init
  mqdup init orders.yaml --broker kafka --store postgres --store redis`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return c.Init(append(args, "scenario.yaml")[0], broker, stores)
		},
	}
	command.Flags().StringVar(&broker, "broker", "rabbitmq", "rabbitmq or kafka")
	command.Flags().StringSliceVar(&stores, "store", []string{"postgres"}, "postgres, mysql, mongodb, redis, http, queue or topic (repeatable)")
	registerCompletion(command, "broker", "rabbitmq", "kafka")
	registerCompletion(command, "store", "postgres", "mysql", "mongodb", "redis", "http", "queue", "topic")
	return command
}

func newReportCommand(c cli.Console) *cobra.Command {
	var outputDirectory, checkedDirectory string
	command := &cobra.Command{
		Use:   "report RESULT.json...",
		Short: "Regenerate the reports from results, merging shards; or check a directory of reports",
		Example: `  mqdup report mqdup-out/result.json --out again
  mqdup report shard-*/result.json --out merged
  mqdup report --check merged`,
		Args: func(command *cobra.Command, args []string) error {
			if checkedDirectory == "" {
				return requireArgs("a result.json")(command, args)
			}
			return cobra.NoArgs(command, args)
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if checkedDirectory != "" {
				return c.CheckReports(checkedDirectory)
			}
			return c.Report(args, outputDirectory)
		},
	}
	addDirectoryFlag(command, &outputDirectory)
	command.Flags().StringVar(&checkedDirectory, "check", "", "check that the reports in this directory are unaltered")
	command.MarkFlagsMutuallyExclusive("check", "out")
	return command
}
