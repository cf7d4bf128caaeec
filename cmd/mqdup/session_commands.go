package main

import (
	"github.com/spf13/cobra"

	"github.com/mqdup/mqdup/internal/cli"
	"github.com/mqdup/mqdup/internal/soak"
	"github.com/mqdup/mqdup/reports"
)

func newRunCommand(c cli.Console) *cobra.Command {
	s := &cli.Session{Console: c, Version: getVersion()}
	var shard string
	command := &cobra.Command{
		Use:   "run FILE|DIRECTORY...",
		Short: "Inject every fault at every step of the consumer's handler",
		Example: `  mqdup run scenario.yaml
  mqdup run scenario.yaml --fault crash --fail-fast
  mqdup run scenario.yaml --trial crash/m-1/before-cache-set --keep
  mqdup run scenario.yaml --fail-fast --stay
  mqdup run scenarios/ --shard 2/4 --out shard-2`,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if shard != "" {
				if s.Options.Shard, err = reports.ParseShard(shard); err != nil {
					return err
				}
			}
			return s.Run(command.Context(), args)
		},
	}
	addSessionFlags(command, s)
	addOutputFlags(command, s)
	flags := command.Flags()
	flags.StringVar(&s.Options.Trial, "trial", "", "run only the trial with this id")
	flags.BoolVar(&s.Options.FailFast, "fail-fast", false, "stop at the first failure")
	flags.BoolVar(&s.Options.KeepOnFailure, "keep", false, "stop at the first failure, and leave its servers up until Ctrl-C")
	flags.IntVar(&s.Options.Jobs, "jobs", 0, "the most trials at once (default: as the processors and memory allow, up to 48)")
	flags.StringVar(&shard, "shard", "", "run part I/N of the trials, from 1; \"mqdup report\" merges the parts")
	flags.DurationVar(&s.KeepAlive, "stay", 0, "keep the servers up and run again on Enter, until idle for this long")
	flags.Lookup("stay").NoOptDefVal = "15m"
	command.MarkFlagsMutuallyExclusive("keep", "stay")
	command.MarkFlagsMutuallyExclusive("trial", "fault")
	command.MarkFlagsMutuallyExclusive("trial", "shard")
	return command
}

func newPlanCommand(c cli.Console) *cobra.Command {
	s := &cli.Session{Console: c, Version: getVersion()}
	command := &cobra.Command{
		Use:     "plan FILE|DIRECTORY...",
		Short:   "Make only the baseline run, and show its steps, its effects and the trials that would follow",
		Example: "  mqdup plan scenario.yaml",
		RunE:    func(command *cobra.Command, args []string) error { return s.Plan(command.Context(), args) },
	}
	addSessionFlags(command, s)
	return command
}

func newSoakCommand(c cli.Console) *cobra.Command {
	s := &cli.Session{Console: c, Version: getVersion()}
	var load soak.Load
	command := &cobra.Command{
		Use:   "soak FILE|DIRECTORY...",
		Short: "Inject many faults into several instances under load",
		Long: `soak repeats the scenario's messages, keeps a backlog in front of several instances, and injects
seeded faults at their steps, sometimes two at once. Whatever does not depend on order
must end as it does when one instance handles the same messages with no fault.`,
		Example: `  mqdup soak scenario.yaml
  mqdup soak scenario.yaml --messages 100000 --seed 7
  mqdup soak scenario.yaml --duration 10m --instances 5 --fault crash`,
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("duration") && load.Duration == 0 {
				load.Duration = -1 // which Validate rejects
			}
			return s.Soak(command.Context(), args, load)
		},
	}
	addSessionFlags(command, s)
	addOutputFlags(command, s)
	flags := command.Flags()
	flags.IntVar(&load.Messages, "messages", 10_000, "how many messages to publish, from 100 to 10000000")
	flags.DurationVar(&load.Duration, "duration", 0, "publish for this long instead, from 1s to 24h")
	flags.IntVar(&load.Instances, "instances", 3, "how many instances run at once, from 1 to 26")
	flags.IntVar(&load.FaultCount, "faults", 0, "how many faults to inject, up to 5000 (default 250, or one for every 20 messages if that is fewer)")
	flags.Uint64Var(&load.Seed, "seed", 1, "chooses the faults, their points and their order")
	command.MarkFlagsMutuallyExclusive("messages", "duration")
	return command
}
