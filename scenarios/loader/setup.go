package loader

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	"go.yaml.in/yaml/v4"

	"github.com/mqdup/mqdup/scenarios"
)

var (
	// downMigrationFile matches the files that revert a migration: 1_a.down.sql, down.sql, Flyway's U1__a.sql.
	downMigrationFile = regexp.MustCompile(`(?i:(^|[./])(down|undo|rollback)[./])|(^|/)U\d[\d._]*__`)
	// flywayVersion captures the version of V1_2__a.sql.
	flywayVersion = regexp.MustCompile(`^V(\d+(?:[._]\d+)*)__`)
	// sectionMarker matches the comments that start the up and down sections of a goose, dbmate or sql-migrate file.
	sectionMarker = regexp.MustCompile(`(?i)^\s*--\s*(?:\+goose\s+|\+migrate\s+|migrate:)(up|down)\b`)
	digits        = regexp.MustCompile(`\d+`)

	scriptExtensions = map[string][]string{"mongodb": {".js", ".json"}, "redis": {".redis", ".txt"}} // by store type
)

func (l *loader) parseSetup(n *node, storeType string) (setup scenarios.Setup) {
	if n == nil {
		return setup
	}
	if n.kind == yaml.MappingNode {
		var spec setupCommandSpec
		l.decode(n, "`setup`", &spec)
		l.requireKey(spec.origin, "command", "specify the command that initializes the store")
		return scenarios.Setup{Command: l.parseCommand(spec.Command.node, setupScope)}
	}
	for _, item := range n.asList() {
		var name string
		l.decode(item, "an entry of `setup`", &name)
		if name == "" {
			l.rejectNode(item, "`setup` names no file; specify a file or a directory of migrations")
		}
		for _, scriptPath := range l.listScripts(item, l.resolvePath(name), storeType) {
			data := l.readRegularFile(item, scriptPath, maxTotalBytes-l.scriptBytes)
			l.scriptBytes += len(data)
			if l.scriptBytes > maxTotalBytes {
				l.rejectNode(item, "the setup files total more than %d MiB; load them with `setup: {command: ...}`", maxTotalBytes/mib)
				return setup
			}
			setup.Scripts = append(setup.Scripts, scenarios.Script{Path: scriptPath, Text: removeDownSections(decodeText(data))})
		}
	}
	return setup
}

// listScripts returns root if it is a file, or else the up migrations under it in execution order.
func (l *loader) listScripts(n *node, root, storeType string) []string {
	if n.hasError {
		return nil
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}
	}
	extensions := lo.ValueOr(scriptExtensions, storeType, []string{".sql"})
	var names []string
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, file fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		isHidden := strings.HasPrefix(file.Name(), ".")
		if file.IsDir() && (isHidden || strings.Count(name, "/") >= maxMigrationDepth) {
			return fs.SkipDir
		}
		isScript := !file.IsDir() && slices.Contains(extensions, strings.ToLower(path.Ext(name)))
		if isScript && !isHidden && !downMigrationFile.MatchString(name) {
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		l.rejectUnreadable(n, err)
	} else if len(names) == 0 {
		l.rejectNode(n, "the directory %s contains no %s file; list the files, or use `setup: {command: ...}`",
			quote(n.text), strings.Join(extensions, " or "))
	}
	// 1_a_down.sql reverts 1_a_up.sql or 1_a.sql, but 2_slow_down.sql with no counterpart is an up migration.
	scripts := lo.Reject(names, func(name string, _ int) bool {
		stem, ok := strings.CutSuffix(name, "_down"+path.Ext(name))
		return ok && (slices.Contains(names, stem+"_up"+path.Ext(name)) || slices.Contains(names, stem+path.Ext(name)))
	})
	slices.SortFunc(scripts, func(a, b string) int { return cmp.Or(cmp.Compare(buildSortKey(a), buildSortKey(b)), cmp.Compare(a, b)) })
	return lo.Map(scripts, func(name string, _ int) string { return filepath.Join(root, name) })
}

// buildSortKey zero-pads the numbers in name, so that they sort by value. Flyway's versioned migrations
// sort by version regardless of their directory, 1 before 1.1, and its repeatable migrations sort last.
func buildSortKey(name string) string {
	base := path.Base(name)
	if match := flywayVersion.FindStringSubmatch(base); match != nil {
		name = "V" + strings.ReplaceAll(match[1], "_", ".")
	} else if strings.HasPrefix(base, "R__") {
		name = "\xff" + base
	}
	return digits.ReplaceAllStringFunc(name, func(number string) string { return fmt.Sprintf("%032s", number) })
}

// removeDownSections replaces each line of a down section with an empty line, which preserves line numbers for error messages.
func removeDownSections(script string) string {
	if !strings.Contains(script, "\n") {
		script = strings.ReplaceAll(script, "\r", "\n")
	}
	var result strings.Builder
	result.Grow(len(script))
	inDownSection := false
	for line := range strings.Lines(script) {
		if strings.HasPrefix(strings.TrimSpace(line), "--") {
			if match := sectionMarker.FindStringSubmatch(line); match != nil {
				inDownSection = strings.EqualFold(match[1], "down")
			}
		}
		if inDownSection {
			line = "\n"
		}
		result.WriteString(line)
	}
	return result.String()
}
