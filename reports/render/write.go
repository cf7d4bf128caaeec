// Package render writes a reports.Result in each output format.
package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/view"
	"github.com/mqdup/mqdup/verify"
)

// maxDetailedGroups limits how many failures, and how many groups of inconclusive trials, a report shows in detail.
const maxDetailedGroups = 20

// reportFiles are the files whose digests the statement records. The result is first, because the others can be rebuilt from it.
var reportFiles = []reportFile{
	{reports.ResultFileName, func(w io.Writer, report *view.Report) error { return writeJSON(w, report.Unescaped) }},
	{"junit.xml", writeJUnit},
	{"report.md", writeMarkdown},
	{"report.html", writeHTML},
	{"metrics.prom", writeMetrics},
}

type reportFile struct {
	name  string
	write func(io.Writer, *view.Report) error
}

// WriteAll writes the report files to outputDirectory. It replaces each atomically, and changes no other file.
func WriteAll(outputDirectory string, result *reports.Result) error {
	report := view.New(result)
	var written []resourceDescriptor
	writeStatement := func(w io.Writer, report *view.Report) error { return writeJSON(w, newStatement(report, written)) }
	for _, file := range append(slices.Clone(reportFiles), reportFile{statementFileName, writeStatement}) {
		var content bytes.Buffer
		if err := file.write(&content, report); err != nil {
			return fmt.Errorf("rendering %s: %w", file.name, err)
		}
		if err := writeFileAtomically(filepath.Join(outputDirectory, file.name), content.Bytes()); err != nil {
			return err
		}
		written = append(written, describeFile(file.name, content.Bytes()))
	}
	return nil
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// writeFileAtomically renames a temporary file to path, so that a reader never sees partial content.
func writeFileAtomically(path string, content []byte) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot write %s: %w; choose another directory with --out", path, err)
		}
	}()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // a CI runner may collect the reports as another user
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".mqdup-*")
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(0o644), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}

// WriteTrialFiles saves the consumer's complete output from one trial, and the trial's history if that is not empty.
// The caller must have redacted both. A skipped trial has no files.
func WriteTrialFiles(outputDirectory, scenarioPath string, trial reports.Trial, output string, history []byte) error {
	if trial.Verdict == verify.Skipped {
		return nil
	}
	path := buildTrialPath(outputDirectory, scenarioPath, trial.ID)
	if err := writeFileAtomically(path+".log", []byte(EscapeControlCharacters(output))); err != nil {
		return err
	}
	if len(history) > 0 {
		return writeFileAtomically(path+".history.jsonl", history)
	}
	_ = os.Remove(path + ".history.jsonl") // an earlier run's history would not match this log
	return nil
}

// buildTrialPath returns the path of a trial's files, without an extension. Hashes keep sanitized names unique.
func buildTrialPath(outputDirectory, scenarioPath, trialID string) string {
	stem := strings.TrimSuffix(filepath.Base(scenarioPath), filepath.Ext(scenarioPath))
	name := strings.ReplaceAll(trialID, "/", "+")
	if sanitized := sanitizeFileName(name); sanitized != name || strings.Contains(trialID, "+") {
		name = sanitized + "-" + computeShortHash(trialID)
	}
	return filepath.Join(outputDirectory, "logs", sanitizeFileName(stem)+"-"+computeShortHash(scenarioPath), name)
}

var unsafeFileNameCharacter = regexp.MustCompile(`[^\w+-]`)

func sanitizeFileName(text string) string {
	const maxLength = 150
	return lo.Substring(unsafeFileNameCharacter.ReplaceAllString(text, "_"), 0, maxLength)
}

func computeShortHash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }
