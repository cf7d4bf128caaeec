package engine

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mqdup/mqdup/internal/buildlock"
	"github.com/mqdup/mqdup/internal/environment"
	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/internal/stores"
	"github.com/mqdup/mqdup/internal/supervisor"
	"github.com/mqdup/mqdup/internal/trial"
	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/scenarios"
)

const (
	// commandTimeout is the deadline of a build or setup command, and of the wait for another run's build directory.
	commandTimeout = 30 * time.Minute
	// defaultJobs far exceeds the number of processors, because a trial that waits for a client's timers uses none.
	defaultJobs = 48
)

// prepare builds the consumer while the servers start, sets up the first sandbox, and fills in the session's Config.
// The caller calls unlockBuild, after an error too, once no instance is running.
func (s *Session) prepare(ctx context.Context, servers *environment.Servers, builds *sync.Map) (unlockBuild func(), err error) {
	scenario, messages := s.scenario, s.scenario.Envelopes()
	s.Config = trial.Config{
		Scenario: scenario, Host: servers.Host, Toxiproxy: servers.Toxiproxy, Warn: s.Warn,
		Servers: servers, Messages: messages, Rules: trial.NewRules(scenario, messages, scenario.Invariants),
	}
	phase := "starting the servers"
	if scenario.Consumer.Build != "" || scenario.Consumer.Dockerfile != "" {
		phase += " and building the consumer"
	}
	s.Report(Progress{Phase: phase})
	lock := buildlock.New(scenario.Directory, scenario.Consumer.Build)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.buildConsumer(groupCtx, lock, builds) })
	group.Go(func() error { return servers.WaitUntilStarted(groupCtx) })
	if err := group.Wait(); err != nil {
		return lock.Release, err
	}
	s.describeServers()
	template, err := servers.OpenSandbox(ctx, nil)
	if err != nil {
		return lock.Release, err
	}
	limit := cmp.Or(s.Options.Jobs, defaultJobs)
	if len(s.Config.PinnedPorts()) > 0 || slices.ContainsFunc(template.Stores, isExclusive) {
		limit = 1
	}
	s.Config.Pool = servers.NewSandboxPool(template, limit)
	return lock.Release, s.setUpStores(ctx, template)
}

func isExclusive(store environment.NamedStore) bool {
	exclusive, ok := store.Namespace.(stores.Exclusive)
	return ok && exclusive.IsExclusive()
}

func (s *Session) describeServers() {
	described := s.Config.Servers.Describe()
	s.addServer(history.Broker, s.scenario.Broker.Type, "", described[history.Broker])
	for _, store := range s.scenario.Stores {
		info, hasServer := described[store.Name]
		if !hasServer {
			info.Runtime = described[history.Broker].Runtime
		}
		s.addServer(store.Name, store.Type, store.Guarantee, info)
	}
}

func (s *Session) buildConsumer(ctx context.Context, lock *buildlock.Lock, builds *sync.Map) (err error) {
	declared, consumer := s.scenario.Consumer, &s.Config.Consumer
	s.Result.Consumer = describeConsumer(ctx, s.scenario)
	if consumer.Allowlist, err = supervisor.ResolveAllowlist(ctx, declared.AllowedAddresses); err != nil {
		return err
	}
	if declared.Build != "" {
		if err := s.runBuild(ctx, lock, builds); err != nil {
			return err
		}
	}
	consumer.Image = declared.Image
	if declared.Dockerfile != "" {
		consumer.Image, err = consumer.Host.BuildImage(ctx, filepath.Dir(declared.Dockerfile), declared.Dockerfile)
	}
	if err == nil && consumer.Image != "" {
		s.Result.Consumer.Digest, err = consumer.Host.GetImageDigest(ctx, consumer.Image)
	}
	if err == nil {
		consumer.BindHost, consumer.AdvertisedHost, err = consumer.Host.GetConsumerAddress(ctx, consumer.Image != "")
	}
	return err
}

// runBuild runs consumer.build once for all of the Runner's scenarios that share it. On success the lock stays shared,
// so that no other build changes the files that this scenario's instances start from.
func (s *Session) runBuild(ctx context.Context, lock *buildlock.Lock, builds *sync.Map) error {
	acquire := func(acquireLock func(context.Context, func(string)) error) error {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		return acquireLock(ctx, func(directory string) { s.Report(Progress{Phase: "waiting for another run that uses " + directory}) })
	}
	command := s.scenario.Consumer.Build
	build, _ := builds.LoadOrStore([2]string{s.scenario.Directory, command}, sync.OnceValue(func() error {
		if err := acquire(lock.AcquireExclusive); err != nil {
			return err
		}
		return s.runCommand(ctx, "consumer.build", command, nil)
	}))
	if err := build.(func() error)(); err != nil {
		return err
	}
	return acquire(lock.AcquireShared)
}

func (s *Session) runCommand(ctx context.Context, description, command string, env map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	if output, err := s.Config.Host.RunCommand(ctx, command, s.scenario.Directory, env); err != nil {
		return fmt.Errorf("%s failed: %w\n%s", description, err, strings.TrimRight(output, "\n"))
	}
	return nil
}

func describeConsumer(ctx context.Context, scenario *scenarios.Scenario) reports.Consumer {
	runGit := func(args ...string) string {
		// Outside a repository, or without git, the output is empty and no commit is reported.
		output, _ := exec.CommandContext(ctx, "git", append([]string{"--no-optional-locks", "-C", scenario.Directory}, args...)...).Output()
		return strings.TrimSpace(string(output))
	}
	consumer := reports.Consumer{Command: scenario.Consumer.Command, Image: scenario.Consumer.Image}
	consumer.Commit = runGit("rev-parse", "--verify", "--quiet", "HEAD")
	if consumer.Commit == "" {
		return consumer
	}
	// Output directories, this run's included, are not changes to the consumer.
	listUntracked := []string{"ls-files", "--others", "--exclude-standard", "--full-name", "-z", "--"}
	pathspecs := []string{":/"}
	for statement := range strings.SplitSeq(runGit(append(listUntracked, ":(top,glob)**/statement.intoto.json")...), "\x00") {
		if directory := filepath.Dir(statement); directory != "." {
			pathspecs = append(pathspecs, ":(top,exclude,literal)"+directory)
		}
	}
	consumer.Dirty = runGit("status", "--porcelain", "--untracked-files=no")+runGit(append(listUntracked, pathspecs...)...) != ""
	return consumer
}

// setUpStores runs each store's setup, and saves the result as the state that every trial starts from.
func (s *Session) setUpStores(ctx context.Context, sandbox *environment.Sandbox) error {
	for _, store := range s.scenario.Stores {
		for _, script := range store.Setup.Scripts {
			if err := sandbox.Store(store.Name).Apply(ctx, script); err != nil {
				return fmt.Errorf("the setup of %s: %w", store.Name, err)
			}
		}
	}
	for _, store := range s.scenario.Stores {
		if store.Setup.Command != "" {
			if err := s.runSetupCommand(ctx, sandbox, store); err != nil {
				return err
			}
		}
	}
	for _, store := range sandbox.Stores {
		if err := store.SaveInitialState(ctx); err != nil {
			return fmt.Errorf("saving the setup of %s: %w", store.Name, err)
		}
	}
	return nil
}

// runSetupCommand runs a store's setup command with the consumer's environment.
func (s *Session) runSetupCommand(ctx context.Context, sandbox *environment.Sandbox, store scenarios.Store) error {
	if err := sandbox.Broker.Reset(ctx); err != nil {
		return err
	}
	// The command sees only a closed connection when a proxy cannot decode its traffic, so the reason is added.
	var decodeErr atomic.Pointer[error]
	addresses, closeProxies, err := s.Config.OpenPassthrough(sandbox, func(err error) { decodeErr.CompareAndSwap(nil, &err) })
	if err != nil {
		return err
	}
	defer closeProxies()
	values := scenarios.Values{Servers: addresses, InstanceID: history.Setup}
	err = s.runCommand(ctx, "the setup of "+store.Name, s.scenario.ExpandCommand(store.Setup.Command, values), s.Config.ExpandEnv(values))
	if cause := decodeErr.Load(); err != nil && cause != nil {
		return fmt.Errorf("%w\nits connection was closed: %w", err, *cause)
	}
	return err
}
