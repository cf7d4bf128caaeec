package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdup/mqdup/inject"
	"github.com/mqdup/mqdup/internal/drivers"
	"github.com/mqdup/mqdup/internal/launch"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/render"
	"github.com/mqdup/mqdup/scenarios/loader"
)

// Report merges the results at the paths, and writes their reports to outputDirectory.
func (c Console) Report(paths []string, outputDirectory string) error {
	var results []*reports.Result
	for _, path := range paths {
		result, err := reports.Read(path)
		if err != nil {
			return err
		}
		results = append(results, result)
	}
	merged, err := reports.Merge(results)
	if err != nil {
		return err
	}
	if err := errors.Join(render.WriteAll(outputDirectory, merged), c.printResult(merged)); err != nil {
		return err
	}
	return c.printEpilogue(merged, outputDirectory)
}

// CheckReports checks the files of an output directory against its in-toto statement.
func (c Console) CheckReports(directory string) error {
	if err := render.CheckOutputDirectory(directory); err != nil {
		c.logError(err)
		return exitStatus(reports.ExitViolation)
	}
	c.Printf("%s: every file matches the statement\n", directory)
	return nil
}

// printResult prints a result's tables and, on GitHub Actions, its summary and annotations.
func (c Console) printResult(result *reports.Result) error {
	if err := render.WriteTable(c.Stdout, result, c.detectTerminal()); err != nil {
		return err
	}
	if c.getenv("GITHUB_ACTIONS") != "true" {
		return nil
	}
	return render.WriteGitHub(c.Stdout, c.getenv("GITHUB_STEP_SUMMARY"), result)
}

// printEpilogue prints the path of the full report and the setup errors, and returns the result's exit status.
func (c Console) printEpilogue(result *reports.Result, outputDirectory string) error {
	if outputDirectory != "" && result.ExitStatus() != reports.ExitSetup {
		c.logf("The full report is %s", filepath.Join(outputDirectory, "report.html"))
	}
	for _, scenario := range result.Scenarios {
		if scenario.SetupError != "" {
			c.logError(scenario.Path + ": " + scenario.SetupError)
		}
	}
	return exitStatus(result.ExitStatus())
}

// Init writes a template scenario to path, which must not exist, and the JSON Schema beside it.
func (c Console) Init(path, broker string, stores []string) error {
	text, err := loader.Template(broker, stores)
	if err != nil {
		return err
	}
	schema, err := loader.Schema(inject.Names())
	if err != nil {
		return err
	}
	if err := createFile(path, text); err != nil {
		return err
	}
	schemaPath := filepath.Join(filepath.Dir(path), loader.SchemaFile)
	if err := os.WriteFile(schemaPath, schema, 0o644); err != nil { //nolint:gosec // a file to commit
		return err
	}
	c.Printf("Wrote %s and %s.\nFill in your consumer's command and messages, then run: mqdup plan %[1]s\n", path, schemaPath)
	return nil
}

func createFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // a directory to commit
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // a file to commit, where the user asks
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; name another file", path)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// Doctor prints how each server can run on this machine.
func (c Console) Doctor() error {
	host, err := launch.NewHost(launch.Auto)
	if err != nil {
		return err
	}
	specs := drivers.Specs()
	for _, serverType := range slices.Sorted(maps.Keys(specs)) {
		if chosen := host.ChooseRuntime(specs[serverType]); chosen.Err == nil {
			c.Printf("%s: ready (%s)\n", serverType, chosen.Runtime)
		} else {
			c.Printf("%s: NOT AVAILABLE\n", serverType)
		}
		for _, option := range host.ListRuntimes(specs[serverType]) {
			if option.Err == nil {
				c.Printf("  %-10s %s\n", option.Runtime, strings.TrimSpace("yes  "+option.Detail))
			} else {
				c.Printf("  %-10s no   %v\n", option.Runtime, option.Err)
			}
		}
	}
	return host.Close()
}
