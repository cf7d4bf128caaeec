package loader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var scenarioKey = regexp.MustCompile(`(?m)^["']?(broker|consumer)["']?[ \t]*:`)

// Find returns the scenario paths that args name, without duplicates. A directory expands to the scenario files
// directly in it, sorted by name. Any other argument is returned unchanged, for Load to validate.
func Find(args []string) ([]string, error) {
	if len(args) == 0 {
		return nil, errors.New("no scenario was given; specify a file or a directory")
	}
	paths, err := lo.FlatMapErr(args, func(arg string, _ int) ([]string, error) { return expandArgument(arg) })
	if err != nil {
		return nil, err
	}
	return lo.UniqBy(paths, filepath.Clean), nil
}

func expandArgument(arg string) (paths []string, err error) {
	if info, err := os.Stat(arg); err != nil || !info.IsDir() {
		return []string{arg}, nil
	}
	files, err := os.ReadDir(arg)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		extension := strings.ToLower(filepath.Ext(file.Name()))
		if extension != ".yaml" && extension != ".yml" || file.IsDir() || strings.HasPrefix(file.Name(), ".") {
			continue
		}
		path := filepath.Join(arg, file.Name())
		text, err := readLimited(path, maxFileBytes)
		if err != nil {
			return nil, err
		}
		if isScenario(text) {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s: the directory contains no scenario (a .yaml or .yml file with a `broker` or `consumer` key); "+
			"create one with `mqdup init`", arg)
	}
	return paths, nil
}

// isScenario is also true for a scenario with invalid YAML. If that were skipped, a run of its directory could pass without it.
func isScenario(text []byte) bool {
	documents, err := parseYAML(text)
	if err != nil || len(documents) != 1 || documents[0].Kind != yaml.MappingNode {
		return scenarioKey.MatchString(decodeText(text))
	}
	return slices.ContainsFunc(lo.Chunk(documents[0].Content, 2), func(pair []*yaml.Node) bool {
		return strings.EqualFold(pair[0].Value, "broker") || strings.EqualFold(pair[0].Value, "consumer")
	})
}

// resolvePath makes a path that is relative to the scenario's directory absolute.
func (l *loader) resolvePath(path string) string {
	return lo.Ternary(filepath.IsAbs(path), path, filepath.Join(l.Directory, path))
}

// readRegularFile reads the file at path, and rejects n on failure. A pipe or a device is rejected, because a read could block.
func (l *loader) readRegularFile(n *node, path string, limit int) []byte {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		l.rejectNode(n, "%s is not a regular file; specify one", quote(n.text))
		return nil
	}
	data, err := readLimited(path, limit)
	if err != nil {
		l.rejectUnreadable(n, err)
	}
	return data
}

func (l *loader) rejectUnreadable(n *node, err error) {
	l.rejectNode(n, "cannot read %s: %v; paths are relative to the scenario's directory", quote(n.text), unwrapPathError(err))
}

// readLimited reads at most limit+1 bytes, so that the caller can detect a file that exceeds limit.
func readLimited(path string, limit int) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	return data, errors.Join(err, file.Close())
}

// unwrapPathError removes the path from a file error, for callers that print the path as the user wrote it.
func unwrapPathError(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// decodeText removes a byte-order mark, and decodes the UTF-16 that `>` writes in Windows PowerShell.
func decodeText(data []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // invalid input is replaced, not an error
	return string(decoded)
}
