// Command mqdup proves that a RabbitMQ or Kafka consumer is idempotent, or shows the step at which it is not.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdup/mqdup/internal/cli"
	"github.com/mqdup/mqdup/internal/launch"
)

// version is set by a release's build.
var version string

func main() {
	launch.RunWatchdog()
	c := cli.Console{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, LookupEnv: os.LookupEnv}
	os.Exit(c.ReportError(execute(c, os.Args[1:])))
}

func execute(c cli.Console, args []string) error {
	root := &cobra.Command{
		Use:   "mqdup",
		Short: "Prove that a RabbitMQ or Kafka consumer is idempotent",
		Long: `mqdup runs your unchanged consumer against real servers, pauses its handler at every step,
injects a fault there, and checks that no effect was duplicated or lost.

Exit status: 0 pass, 1 a violation, 2 bad usage, scenario or setup, 3 inconclusive, 130 interrupted.`,
		Example: `  mqdup init --broker kafka --store postgres   write scenario.yaml
  mqdup plan scenario.yaml                     see what the consumer does
  mqdup run scenario.yaml                      get the verdict`,
		Version: getVersion(), SilenceUsage: true, SilenceErrors: true, PersistentPreRunE: rejectEmptyFlags,
	}
	root.AddCommand(newRunCommand(c), newPlanCommand(c), newSoakCommand(c), newValidateCommand(c), newReportCommand(c),
		newInitCommand(c), newDoctorCommand(c), newFaultsCommand(c))
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.SetArgs(args)
	root.SetOut(c.Stdout)
	root.SetErr(c.Stderr)
	command, err := root.ExecuteC()
	if err != nil && command == root && strings.HasSuffix(args[0], ".yaml") {
		return fmt.Errorf("name a command first, as in `mqdup run %s`", args[0])
	}
	return err
}

func getVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		return build.Main.Version
	}
	return version
}
