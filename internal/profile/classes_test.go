package profile

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqdup/mqdup/internal/history"
	"github.com/mqdup/mqdup/scenarios"
)

// The handler makes one script call for every message, so only the structure can separate two classes.
func TestClassifyByMessageStructure(t *testing.T) {
	type envelope = scenarios.Envelope
	withBody := func(body string) envelope { return envelope{Body: []byte(body)} }
	withHeader := func(name, value string) envelope {
		return envelope{Headers: []scenarios.Header{{Name: name, Value: value}}}
	}
	for name, test := range map[string]struct {
		first, second envelope
		classCount    int
	}{
		"other values":          {withBody(`{"order": "o-1", "cents": 100}`), withBody(`{"cents": 370, "order": "o-2"}`), 1},
		"other array lengths":   {withBody(`[{"sku": "a"}]`), withBody(`[{"sku": "b"}, {"sku": "c"}]`), 1},
		"bodies that are text":  {withBody("one"), withBody("two"), 1},
		"other record keys":     {envelope{Key: "a"}, envelope{Key: "b"}, 1},
		"other header values":   {withHeader("trace", "a"), withHeader("trace", "b"), 1},
		"other transaction ids": {withBody(`{"transaction": "a"}`), withBody(`{"transaction": "b"}`), 1},

		"an additional field":     {withBody(`{"cents": 100}`), withBody(`{"cents": 370, "refund": true}`), 2},
		"a nested boolean":        {withBody(`{"items": [{"gift": false}]}`), withBody(`{"items": [{"gift": true}]}`), 2},
		"a null":                  {withBody(`{"coupon": "a"}`), withBody(`{"coupon": null}`), 2},
		"a zero":                  {withBody(`{"cents": 100}`), withBody(`{"cents": 0}`), 2},
		"a negative number":       {withBody(`{"cents": 100}`), withBody(`{"cents": -100}`), 2},
		"a discriminator":         {withBody(`{"event_type": "paid"}`), withBody(`{"event_type": "refunded"}`), 2},
		"a numeric discriminator": {withBody(`{"userAction": 1}`), withBody(`{"userAction": 2}`), 2},
		"a discriminator header":  {withHeader("task", "pay"), withHeader("task", "refund"), 2},
		"the AMQP type":           {envelope{Properties: map[string]string{"type": "a"}}, envelope{Properties: map[string]string{"type": "b"}}, 2},
		"a missing id":            {envelope{ID: "m-1"}, envelope{}, 2},
		"other destinations":      {envelope{Destination: "orders"}, envelope{Destination: "refunds"}, 2},
		"other routing keys":      {envelope{Exchange: "events", Key: "a"}, envelope{Exchange: "events", Key: "b"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			script := newWrite(1, "script")
			p := addMessage(addMessage(Profile{}, test.first, script), test.second, script)
			expectEqual(t, "class count", len(p.Classify().Messages), test.classCount)
		})
	}
}

func TestClassifyByStepsAndTheirOutcomes(t *testing.T) {
	get, set := newRead(1, "get"), newWrite(2, "set")
	var p Profile
	for _, entries := range [][]history.Entry{{get, set}, {set}, {set, get}, {markEmpty(get), set}} {
		p = addMessage(p, scenarios.Envelope{}, entries...)
	}
	c := p.Classify()
	expectEqual(t, "classes", fmt.Sprint(c.Messages), "[[m-1 m-3] [m-2] [m-4]]")
	var representatives []int
	for _, batch := range c.Handler.Representatives {
		representatives = append(representatives, batch.Index)
	}
	expectEqual(t, "indexes of the representatives", fmt.Sprint(representatives), "[0 1 3]")
	for i, batch := range c.Handler.Batches {
		expectEqual(t, "IsLast of "+batch.Message, batch.IsLast, i == 3)
	}
}

func TestClassifyThinsRepeatedSteps(t *testing.T) {
	classifyLoop := func(repeatCount int) Classification {
		return learnOneMessage(append(slices.Repeat([]history.Entry{newWrite(1, "set")}, repeatCount), newAck(2, 1))...).Classify()
	}
	atLimit := classifyLoop(maxRepeatsTried)
	expectEqual(t, "step count at the limit", len(atLimit.Handler.Batches[0].Steps), maxRepeatsTried+1)
	expectEqual(t, "warning count at the limit", len(atLimit.Warnings), 0)

	thinned := classifyLoop(20)
	expectSteps(t, thinned.Handler.Batches[0].Steps, "cache-set cache-set.2 cache-set.3 cache-set.4 cache-set.20 ack")
	expectEqual(t, "warnings", fmt.Sprint(thinned.Warnings), "[m-1 repeats `set` 20 times; faults were injected at the first 4 and the last.]")
}
