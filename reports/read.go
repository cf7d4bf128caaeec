package reports

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mqdup/mqdup/verify"
)

// ResultFileName is the name of the result file in an output directory.
const ResultFileName = "result.json"

// maxFileSize is far above the size of a result with 5,000 failed trials.
const maxFileSize = 256 << 20

var errNotResult = errors.New("is not an mqdup result; pass the result.json from the --out directory of a run")

// Read loads a result file, or the one in the directory at path. It recomputes the verdicts from the trials.
func Read(path string) (*Result, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, ResultFileName)
	}
	content, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	result, err := decodeResult(content)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return result, nil
}

// ReadFile is like os.ReadFile, but rejects a file that is too large to be a report.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	errTooLarge := fmt.Errorf("%s is larger than %d MiB, the size limit for a report", path, maxFileSize>>20)
	if info, err := file.Stat(); err == nil && info.Size() > maxFileSize {
		return nil, errTooLarge
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileSize+1)) // Stat reports no size for a pipe
	if len(content) > maxFileSize {
		return nil, errTooLarge
	}
	return content, err
}

func decodeResult(content []byte) (*Result, error) {
	// Redirection with `>` in Windows PowerShell writes UTF-16.
	content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	content = bytes.TrimSpace(content)
	if len(content) == 0 {
		return nil, WrapDecodeError(errors.New("it is empty"))
	}
	if content[0] != '{' {
		return nil, errNotResult
	}
	// Check the format version first, because a newer format may change the types of the other keys.
	var header struct {
		Format    int             `json:"format"`
		Scenarios json.RawMessage `json:"scenarios"`
	}
	switch err := json.Unmarshal(content, &header); {
	case err != nil:
		return nil, WrapDecodeError(err)
	case header.Format > Format:
		return nil, fmt.Errorf("has format %d, and this mqdup reads up to format %d; upgrade mqdup", header.Format, Format)
	case header.Format < 1 || header.Scenarios == nil:
		return nil, errNotResult
	}
	var result Result
	if err := json.Unmarshal(content, &result); err != nil {
		return nil, WrapDecodeError(err)
	}
	if err := result.validate(); err != nil {
		return nil, WrapDecodeError(err)
	}
	result.ComputeVerdict()
	return &result, nil
}

// WrapDecodeError adds a hint to the error of a corrupt report file. The caller prefixes the file's path.
func WrapDecodeError(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return fmt.Errorf("is corrupt: %w; download it again, or repeat the run", err)
}

func (r *Result) validate() error {
	if r.Shard != nil && !r.Shard.isValid() {
		return fmt.Errorf("shard %s is invalid", r.Shard)
	}
	for _, s := range r.Scenarios {
		for _, t := range s.Trials {
			switch {
			case t.ID == "" || t.Fault == "":
				return fmt.Errorf("a trial of %q has no id or no fault", s.Name)
			case !slices.Contains(verdictsBySeverity, t.Verdict):
				return fmt.Errorf("trial %q has the unknown verdict %q", t.ID, t.Verdict)
			case (t.Verdict == verify.Pass || t.Verdict == verify.Skipped) && (len(t.Findings) > 0 || t.Violation != ""):
				return fmt.Errorf("trial %q has a violation, but its verdict is %s", t.ID, t.Verdict)
			}
		}
		if slices.ContainsFunc(s.Thresholds(), func(t ThresholdResult) bool { return t.Passed && t.Observed > t.Max }) {
			return fmt.Errorf("a threshold of %q was exceeded, but is marked as passed", s.Name)
		}
	}
	return nil
}
