package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/cli"
)

// addSessionFlags adds the flags and arguments of the commands that start servers.
func addSessionFlags(command *cobra.Command, s *cli.Session) {
	acceptScenarioArgs(command)
	command.Flags().StringVar(&s.Runtime, "runtime", "auto", "how to run the servers: auto, container, local or embedded")
	command.Flags().StringSliceVar(&s.Options.Faults, "fault", nil, "use only this fault, whatever the scenario lists (repeatable)")
	registerCompletion(command, "runtime", "auto", "container", "local", "embedded")
	registerCompletion(command, "fault", inject.Names()...)
}

// addOutputFlags adds the flags of the commands that run trials and write their reports.
func addOutputFlags(command *cobra.Command, s *cli.Session) {
	addDirectoryFlag(command, &s.OutputDirectory)
	command.Flags().BoolVar(&s.Options.SaveHistory, "history", false, "save every trial's history as JSON Lines, beside its log")
}

func addDirectoryFlag(command *cobra.Command, directory *string) {
	command.Flags().StringVar(directory, "out", "mqdup-out", "the directory for result.json and the reports")
}

func acceptScenarioArgs(command *cobra.Command) {
	command.Args = requireArgs("a scenario file, or a directory of them")
	command.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
}

func requireArgs(description string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("name %s; see `%s --help`", description, command.CommandPath())
		}
		return nil
	}
}

func registerCompletion(command *cobra.Command, name string, choices ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// rejectEmptyFlags prevents an unset shell variable from silently disabling a flag.
func rejectEmptyFlags(command *cobra.Command, _ []string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); value == "" || value == "[]" {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}
