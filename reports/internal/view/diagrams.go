package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/reports"
	"github.com/mqdup/mqdup/reports/internal/format"
)

// producerActor is the Actor of the events in which mqdup publishes a message.
const producerActor = "producer"

// Sequence is a timeline laid out as a sequence diagram.
type Sequence struct {
	Participants []string
	Lines        []sequenceLine
}

// sequenceLine is an arrow between the lifelines at the indexes Left and Left+Span, or a note on Left if Span is 0.
type sequenceLine struct {
	reports.TimelineEvent
	Caption    string // replaces the arrow on narrow screens
	Left, Span int
	Leftward   bool
}

// NewSequence orders the participants along the path of a message: producer, broker, instances, stores.
func NewSequence(timeline []reports.TimelineEvent) Sequence {
	actors := lo.Uniq(lo.Map(timeline, func(event reports.TimelineEvent, _ int) string { return FormatActor(event.Actor) }))
	producers, instances := lo.Intersect(actors, []string{producerActor}), lo.Without(actors, producerActor, FormatActor(""))
	servers := lo.Uniq(lo.Map(timeline, func(event reports.TimelineEvent, _ int) string { return event.Store }))
	stores := lo.Without(servers, "", reports.BrokerName)
	participants := slices.Concat(producers, []string{reports.BrokerName}, instances, stores)
	return Sequence{participants, lo.Map(timeline, func(event reports.TimelineEvent, _ int) sequenceLine {
		actorIndex, serverIndex := max(0, slices.Index(participants, FormatActor(event.Actor))), len(producers)
		if i := slices.Index(stores, event.Store); i >= 0 {
			serverIndex = len(participants) - len(stores) + i
		}
		line := sequenceLine{TimelineEvent: event, Caption: FormatActor(event.Actor), Left: actorIndex}
		if isStep := event.Kind == reports.EventStep; isStep || event.Kind == reports.EventDelivery {
			line.Left, line.Span = min(actorIndex, serverIndex), max(actorIndex-serverIndex, serverIndex-actorIndex)
			line.Leftward = (serverIndex < actorIndex) == isStep // a step points to the server, a delivery away from it
			line.Caption += format.If(isStep, " → "+event.Store)
		}
		return line
	})}
}

// FormatActor returns the display name of a TimelineEvent's Actor.
func FormatActor(actor string) string {
	if actor == "" || actor == producerActor {
		return cmp.Or(actor, "mqdup")
	}
	return "instance " + actor
}

// The size of the plot area in SVG user units. The page scales it to fit.
const chartWidth, chartHeight = 1000, 100

// Chart is one metric over time.
type Chart struct {
	Title, MaxLabel, EndLabel, Legend string
	Line, Area, FaultMarkers          string // SVG path data
}

// BuildCharts returns the charts of lag and throughput, or nil if there are fewer than two samples.
func (s *Scenario) BuildCharts() []Chart {
	if s.Metrics == nil || len(s.Metrics.Series) < 2 {
		return nil
	}
	return []Chart{
		newChart("Lag, in messages", s.Metrics, func(sample reports.Sample) float64 { return float64(sample.Lag) }),
		newChart("Throughput, in messages per second", s.Metrics, func(sample reports.Sample) float64 { return sample.Rate }),
	}
}

func newChart(title string, metrics *reports.Metrics, getValue func(reports.Sample) float64) Chart {
	maxValue, endSecond := 1.0, 0.001
	for _, sample := range metrics.Series {
		maxValue, endSecond = max(maxValue, getValue(sample)), max(endSecond, sample.Second)
	}
	magnitude := math.Pow(10, math.Floor(math.Log10(maxValue)))
	maxValue = math.Ceil(maxValue/magnitude) * magnitude
	toX := func(second float64) float64 { return min(second/endSecond, 1) * chartWidth }
	chart := Chart{Title: title, MaxLabel: format.Number(int(maxValue)), EndLabel: format.Seconds(endSecond)}
	chart.Line = "M" + format.JoinFunc("L", metrics.Series, func(sample reports.Sample) string {
		return fmt.Sprintf("%.1f %.1f", toX(sample.Second), chartHeight*(1-getValue(sample)/maxValue))
	})
	chart.Area = fmt.Sprintf("%sV%dH%.1fZ", chart.Line, chartHeight, toX(metrics.Series[0].Second))
	drawMarker := func(m reports.FaultMarker, _ int) string {
		return fmt.Sprintf("M%.0f %dv8", toX(m.Second), chartHeight+3)
	}
	chart.FaultMarkers = strings.Join(lo.Uniq(lo.Map(metrics.FaultMarkers, drawMarker)), "")
	byFault := lo.PartitionBy(metrics.FaultMarkers, func(m reports.FaultMarker) string { return m.Fault })
	chart.Legend = format.JoinFunc(", ", byFault, func(markers []reports.FaultMarker) string {
		return markers[0].Fault + " ×" + format.Number(len(markers))
	})
	return chart
}
