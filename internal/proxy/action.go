package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	toxiclient "github.com/Shopify/toxiproxy/v2/client"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/rs/zerolog"

	"github.com/mqdup/mqdup/internal/protocol"
)

// FrameAction is what the proxy does with a paused frame.
type FrameAction uint8

// The frame actions.
const (
	Forward     FrameAction = iota // forward the frame unchanged
	Discard                        // discard the frame and close the connection, as if the client had died
	Drop                           // drop the frame and abort the connection; Toxiproxy does this for a request
	DropReply                      // forward the request; Toxiproxy then drops the reply and aborts the connection
	InjectError                    // replace the request with Call.BuildErrorRequest, which must not be nil
)

// Pause represents a frame that is paused in the proxy. It blocks later frames in the same direction of its connection.
type Pause struct {
	once      sync.Once
	action    FrameAction
	resolved  chan struct{}
	startedAt time.Time
	duration  time.Duration
}

// NewPause returns a Pause for an Observer to return.
func NewPause() *Pause { return &Pause{resolved: make(chan struct{}), startedAt: time.Now()} }

// Resolve ends the pause with action. Only the first call has an effect.
func (p *Pause) Resolve(action FrameAction) {
	p.once.Do(func() {
		p.action, p.duration = action, time.Since(p.startedAt)
		close(p.resolved)
	})
}

// Duration returns the duration of the pause so far, and whether it is resolved.
func (p *Pause) Duration() (duration time.Duration, resolved bool) {
	select {
	case <-p.resolved:
		return p.duration, true
	default:
		return time.Since(p.startedAt), false
	}
}

// Observer receives every event before the bytes that caused it are forwarded. It is called concurrently.
// To pause the frame of a Requested or Answered event, or of a reply's broker event, it returns a new Pause.
type Observer func(protocol.Event) *Pause

// Toxiproxy is the embedded Toxiproxy server, which performs the Drop and DropReply actions. A run shares one.
type Toxiproxy struct {
	api         *toxiproxy.ApiServer
	control     *http.Server
	client      *toxiclient.Client
	lastProxyID atomic.Int64
}

// StartToxiproxy starts the server with its control API on loopback.
func StartToxiproxy() (*Toxiproxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("starting Toxiproxy: %w", err)
	}
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	control := &http.Server{Handler: api.Routes(), ReadHeaderTimeout: time.Minute}
	go func() { _ = control.Serve(listener) }()
	return &Toxiproxy{api: api, control: control, client: toxiclient.NewClient(listener.Addr().String())}, nil
}

// Close stops the control API.
func (t *Toxiproxy) Close() { _ = t.control.Close() }

// dropFrame sends frame to destination through a limit_data toxic of 0 bytes, which drops it and closes destination.
// Only dropped frames pass through Toxiproxy, so that other traffic avoids a second hop.
func (t *Toxiproxy) dropFrame(direction stream.Direction, frame []byte, destination io.WriteCloser) error {
	proxy := t.client.NewProxy()
	proxy.Name, proxy.Upstream = strconv.FormatInt(t.lastProxyID.Add(1), 10), "unused"
	if err := proxy.Save(); err != nil {
		return fmt.Errorf("creating a Toxiproxy proxy: %w", err)
	}
	defer func() { _ = proxy.Delete() }() // a Toxiproxy link that has started keeps running
	if _, err := proxy.AddToxic("drop", "limit_data", direction.String(), 1, toxiclient.Attributes{"bytes": 0}); err != nil {
		return fmt.Errorf("adding the limit_data toxic: %w", err)
	}
	running, err := t.api.Collection.Get(proxy.Name)
	if err == nil {
		running.Toxics.StartLink(t.api, proxy.Name, bytes.NewReader(bytes.Clone(frame)), destination, direction)
	}
	return err
}
