package container

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"
)

// mockAPI is an engine with one container and one image. It records requests, and fails those that modify a container with err.
type mockAPI struct {
	client.APIClient
	err      error
	image    image.InspectResponse
	requests []string
	filters  []client.Filters
	created  client.ContainerCreateOptions
}

func (m *mockAPI) DaemonHost() string { return "unix:///mock.sock" }

func (m *mockAPI) ContainerCreate(_ context.Context, options client.ContainerCreateOptions) (client.ContainerCreateResult, error) {
	m.created = options
	return client.ContainerCreateResult{ID: "c1"}, m.err
}

func (m *mockAPI) ContainerList(_ context.Context, options client.ContainerListOptions) (client.ContainerListResult, error) {
	m.filters = append(m.filters, options.Filters)
	return client.ContainerListResult{Items: []container.Summary{{ID: "c1"}}}, nil
}

func (m *mockAPI) ContainerRemove(
	_ context.Context, id string, _ client.ContainerRemoveOptions,
) (client.ContainerRemoveResult, error) {
	m.requests = append(m.requests, "remove container "+id)
	return client.ContainerRemoveResult{}, m.err
}

func (m *mockAPI) ContainerKill(context.Context, string, client.ContainerKillOptions) (client.ContainerKillResult, error) {
	return client.ContainerKillResult{}, m.err
}

func (m *mockAPI) ContainerWait(context.Context, string, client.ContainerWaitOptions) client.ContainerWaitResult {
	result := make(chan container.WaitResponse)
	close(result)
	return client.ContainerWaitResult{Result: result}
}

func (m *mockAPI) ImageList(_ context.Context, options client.ImageListOptions) (client.ImageListResult, error) {
	m.filters = append(m.filters, options.Filters)
	return client.ImageListResult{Items: []image.Summary{{ID: "i1"}}}, nil
}

func (m *mockAPI) ImageRemove(_ context.Context, id string, _ client.ImageRemoveOptions) (client.ImageRemoveResult, error) {
	m.requests = append(m.requests, "remove image "+id)
	return client.ImageRemoveResult{}, nil
}

func (m *mockAPI) ImageInspect(context.Context, string, ...client.ImageInspectOption) (client.ImageInspectResult, error) {
	return client.ImageInspectResult{InspectResponse: m.image}, nil
}

func TestConnectFailsIfDockerHostDoesNotRespond(t *testing.T) {
	host := "unix://" + t.TempDir() + "/missing"
	t.Setenv("DOCKER_HOST", host)
	if _, err := Connect("run1"); err == nil || !strings.HasSuffix(err.Error(), "DOCKER_HOST="+host) {
		t.Errorf("error is %v, expected one that names DOCKER_HOST", err)
	}
}

func TestRemoveAndTerminateAcceptExitedContainer(t *testing.T) {
	for apiErr, expected := range map[error]error{
		errdefs.ErrNotFound: nil, errdefs.ErrConflict: nil, errdefs.ErrInternal: errdefs.ErrInternal,
	} {
		engine := &Engine{api: &mockAPI{err: apiErr}}
		if actual := engine.Remove("c1"); !errors.Is(actual, expected) {
			t.Errorf("Remove with API error %q returned %v, expected %v", apiErr, actual, expected)
		}
		if actual := (&Run{engine: engine, id: "c1"}).Terminate(); !errors.Is(actual, expected) {
			t.Errorf("Terminate with API error %q returned %v, expected %v", apiErr, actual, expected)
		}
	}
}

func TestRemoveAllFiltersByRunAndContinuesAfterError(t *testing.T) {
	api := &mockAPI{err: errdefs.ErrInternal}
	if err := (&Engine{api: api, runID: "run1"}).RemoveAll(t.Context()); !errors.Is(err, api.err) {
		t.Errorf("error is %v, expected %v", err, api.err)
	}
	if expected := []string{"remove container c1", "remove image i1"}; !slices.Equal(api.requests, expected) {
		t.Errorf("requests are %q, expected %q", api.requests, expected)
	}
	for _, filters := range api.filters {
		if !filters["label"]["mqdup.run=run1"] {
			t.Errorf("filters are %v, expected the run's label", filters)
		}
	}
}

func TestConsumerUsesHostNetworkUnlessInVM(t *testing.T) {
	for inVM, expected := range map[bool]container.NetworkMode{false: "host", true: ""} {
		api := &mockAPI{}
		engine := &Engine{api: api, runID: "run1", InVM: inVM}
		if _, err := engine.CreateConsumer(t.Context(), "name", "consumer:1", "", nil); err != nil {
			t.Fatal(err)
		}
		if actual := api.created.HostConfig.NetworkMode; actual != expected {
			t.Errorf("network mode with InVM=%t is %q, expected %q", inVM, actual, expected)
		}
		if config := api.created.Config; config.Labels[runLabel] != "run1" || config.Entrypoint != nil {
			t.Errorf("labels %v, entry point %q; expected the run's label and the image's entry point", config.Labels, config.Entrypoint)
		}
	}
}

func TestImageDigestFallsBackToID(t *testing.T) {
	for expected, repoDigests := range map[string][]string{"sha256:id": nil, "sha256:registry": {"consumer@sha256:registry"}} {
		engine := &Engine{api: &mockAPI{image: image.InspectResponse{ID: "sha256:id", RepoDigests: repoDigests}}}
		if actual, err := engine.GetImageDigest(t.Context(), "consumer"); actual != expected || err != nil {
			t.Errorf("digest is %q (%v), expected %q", actual, err, expected)
		}
	}
}

func TestBuildCommandDisablesCacheWithoutBuildx(t *testing.T) {
	// The programs true and false substitute for a docker CLI with and without buildx.
	for program, expected := range map[string]bool{"true": false, "false": true} {
		cmd := (&Engine{api: &mockAPI{}}).NewBuildCommand(t.Context(), program, "consumer", t.TempDir(), "")
		if slices.Contains(cmd.Args, "--no-cache") != expected {
			t.Errorf("arguments are %q, expected --no-cache: %t", cmd.Args, expected)
		}
	}
}
