// Package buildlock synchronizes scenarios that share a build directory, within one process or across processes:
// only one build runs at a time, and none runs while another scenario's consumer runs from that directory.
//
// It calls flock(2) on the directories themselves, so it creates no files and works across OS users.
// The kernel releases the locks when the process exits, and child processes do not inherit them.
package buildlock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// handoverDelay is the time between releasing an exclusive lock and requesting the shared one. flock is not fair:
// without the delay the request would overtake a build that has just been woken, which would then wait for the whole run.
const handoverDelay = 20 * time.Millisecond

// Lock is one scenario's lock on its build directories. It is not safe for concurrent use.
type Lock struct {
	scenarioDirectory string
	command           string
	locked            []*os.File

	// Tests replace these.
	waitForHandover func()
	flockSyscall    func(descriptor, operation int) error
}

// New returns an unlocked Lock on scenarioDirectory, an absolute path, and on the directories that the build command names.
// The command may be empty.
func New(scenarioDirectory, command string) *Lock {
	return &Lock{
		scenarioDirectory: scenarioDirectory,
		command:           command,
		waitForHandover:   func() { time.Sleep(handoverDelay) },
		flockSyscall:      syscall.Flock,
	}
}

// AcquireExclusive locks the directories for a build. It calls onWait, unless that is nil, before it blocks on a directory.
// It fails only if ctx is done while it is blocked, and then holds no lock.
func (l *Lock) AcquireExclusive(ctx context.Context, onWait func(directory string)) error {
	l.Release()
	return l.acquire(ctx, syscall.LOCK_EX, onWait)
}

// AcquireShared is like AcquireExclusive, but excludes only builds. It first releases what l holds,
// so that runs that start together all build and then run concurrently.
func (l *Lock) AcquireShared(ctx context.Context, onWait func(directory string)) error {
	if len(l.locked) > 0 {
		l.Release()
		l.waitForHandover()
	}
	return l.acquire(ctx, syscall.LOCK_SH, onWait)
}

// Release unlocks the directories. It does nothing if l holds no lock.
func (l *Lock) Release() {
	for _, file := range l.locked {
		l.unlockAndClose(file)
	}
	l.locked = nil
}

// acquire locks the directories in sorted order, which prevents deadlock. It finds them on each call, because a build may create some.
func (l *Lock) acquire(ctx context.Context, mode int, onWait func(directory string)) error {
	for _, directory := range findDirectories(l.scenarioDirectory, l.command) {
		file, err := os.Open(directory) // sets O_CLOEXEC
		if err != nil {
			continue // an unreadable directory cannot be locked
		}
		// Other errors mean that the file system does not support the lock. The run then proceeds without it.
		if errors.Is(l.flock(file, mode|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			if onWait != nil {
				onWait(directory)
			}
			if err := l.waitForLock(ctx, file, mode); err != nil {
				l.Release()
				return fmt.Errorf("waiting for the build lock on %s: %w", directory, err)
			}
		}
		l.locked = append(l.locked, file)
	}
	return nil
}

// waitForLock blocks until file is locked or ctx is done. A blocked flock call cannot be canceled,
// so in the second case its goroutine takes ownership of file and closes it when the call returns.
func (l *Lock) waitForLock(ctx context.Context, file *os.File, mode int) error {
	acquired := make(chan struct{})
	go func() {
		_ = l.flock(file, mode) // as in acquire, an error leaves the directory unlocked
		select {
		case acquired <- struct{}{}:
		case <-ctx.Done():
			l.unlockAndClose(file)
		}
	}()
	select {
	case <-acquired:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// unlockAndClose unlocks explicitly, because a child process shares the descriptor between its fork and its exec.
func (l *Lock) unlockAndClose(file *os.File) {
	_ = l.flock(file, syscall.LOCK_UN)
	_ = file.Close()
}

func (l *Lock) flock(file *os.File, operation int) error {
	for {
		if err := l.flockSyscall(int(file.Fd()), operation); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

var (
	// optionPrefix matches what precedes the path in --prefix=../app and -C../app.
	optionPrefix = regexp.MustCompile(`^(-[\w.-]+=|-[A-Za-z]+)`)
	// scriptOption matches the option that precedes a nested script, as in sh -ec 'cd ../app && make'.
	scriptOption = regexp.MustCompile(`^-[a-z]*c$`)
)

// findDirectories returns scenarioDirectory and the existing directories that command names, sorted and with symlinks resolved.
// It omits the root, device, home and temporary directories, which unrelated builds share.
func findDirectories(scenarioDirectory, command string) []string {
	scenarioDirectory = resolveDirectory(scenarioDirectory)
	candidates := []string{scenarioDirectory}
	workingDirectories := []string{scenarioDirectory}
	words := splitWords(command)
	for i, word := range words {
		for _, workingDirectory := range workingDirectories {
			path := optionPrefix.ReplaceAllString(word, "")
			if !filepath.IsAbs(path) {
				path = filepath.Join(workingDirectory, path)
			}
			directory := resolveDirectory(path)
			if directory == "" && strings.Contains(word, "/") && !isAbsoluteProgram(word) {
				directory = resolveDirectory(filepath.Dir(path)) // an input file, or an output file that may not exist yet
			}
			candidates = append(candidates, directory)
			if directory != "" && i > 0 && words[i-1] == "cd" && !slices.Contains(workingDirectories, directory) {
				workingDirectories = append(workingDirectories, directory)
			}
		}
	}
	slices.Sort(candidates)

	// Files are compared by identity: to lock one directory under two names, as a case-insensitive file system allows, would deadlock.
	var seen []os.FileInfo
	isSeenOrMissing := func(directory string) bool {
		info, err := os.Stat(directory) //nolint:gosec // a path from the user's own build command
		if err != nil || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			return true
		}
		seen = append(seen, info)
		return false
	}
	for _, excluded := range []string{"/", "/dev", "/tmp", os.TempDir(), os.Getenv("HOME")} {
		isSeenOrMissing(excluded)
	}
	return slices.DeleteFunc(candidates, isSeenOrMissing)
}

// splitWords returns the words of a shell command, with quotes removed and variables expanded. It runs nothing.
func splitWords(command string) (words []string) {
	script, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil {
		return strings.Fields(command)
	}
	config := &expand.Config{Env: expand.FuncEnviron(os.Getenv)}
	for node := range syntax.Preorder(script) {
		word, isWord := node.(*syntax.Word)
		if !isWord {
			continue
		}
		fields, _ := expand.Fields(config, word) // a word that contains a command substitution gives no field
		for _, field := range fields {
			if len(words) > 0 && scriptOption.MatchString(words[len(words)-1]) {
				words = append(words, splitWords(field)...)
			} else {
				words = append(words, field)
			}
		}
	}
	return words
}

// resolveDirectory returns path with its symlinks resolved, or "" if it is not a directory.
func resolveDirectory(path string) string {
	resolved, _ := filepath.EvalSymlinks(path) // "" on error, for which Stat fails
	if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
		return ""
	}
	return resolved
}

// isAbsoluteProgram reports whether word is a tool such as /usr/bin/make, whose directory is not a build directory.
func isAbsoluteProgram(word string) bool {
	info, err := os.Stat(word)
	return filepath.IsAbs(word) && err == nil && info.Mode()&0o111 != 0
}
