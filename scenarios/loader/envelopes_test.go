package loader

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/mqdup/mqdup/scenarios"
)

func TestBodiesPreserveSourceText(t *testing.T) {
	escapedSecret := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret)
	for body, expected := range map[string]string{
		`{z: 1, a: [true, ~, False], "null": {}}`:            `{"z":1,"a":[true,null,false],"null":{}}`,
		`[123456789012345678901234567890, 1.10, -0, 1e400]`:  `[123456789012345678901234567890,1.10,-0,1e400]`,
		`[007, 0x1F, 1_000, +1, .5, .inf, no, "5", !!str 5]`: `["007","0x1F","1_000","+1",".5",".inf","no","5","5"]`,
		`[2027-06-30, 2027-06-30T10:00:00.10+02:00, 12:30]`:  `["2027-06-30","2027-06-30T10:00:00.10+02:00","12:30"]`,
		`{null: "<é>\t\"", 1: $HOME}`:                        `{"null":"<é>\t\"","1":"$HOME"}`,
		"\n      a: ${n}\n      b: '${n}'\n      c: o-${n}":  `{"a":1,"b":"1","c":"o-1"}`,
		`["$${n}", "${env.SECRET}"]`:                         `["${n}","` + escapedSecret + `"]`,
		`'{"a":  1.0}'`:                                      `{"a":  1.0}`,
		`1.10`:                                               `1.10`,
		`!!binary AP8=`:                                      "\x00\xff",
	} {
		assertEqual(t, string(mustParse(t, withoutMessages+"messages:\n  - body: "+body).Envelopes()[0].Body), expected)
	}
	empty := mustParse(t, withoutMessages+"messages: [{body: null}, {body: ''}]").Envelopes()
	assertEqual(t, [][]byte{empty[0].Body, empty[1].Body}, [][]byte{nil, {}})
}

func TestHeadersAreTypedOnlyOnRabbitMQ(t *testing.T) {
	const otherLines = consumerLine +
		`messages: [{body: x, headers: {n: 5, f: 1.5, d: 1.10, z: 007, b: true, raw: !!binary AP8=, m: {a: ["${n}"]}}}]`
	raw := []byte{0, 0xff}
	assertEqual(t, mustParse(t, rabbitMQLine+otherLines).Envelopes()[0].Headers, []scenarios.Header{
		{Name: "n", Value: int64(5)}, {Name: "f", Value: 1.5}, {Name: "d", Value: "1.10"}, {Name: "z", Value: "007"},
		{Name: "b", Value: true}, {Name: "raw", Value: raw}, {Name: "m", Value: map[string]any{"a": []any{"1"}}},
	})
	assertEqual(t, mustParse(t, kafkaLine+otherLines).Envelopes()[0].Headers, []scenarios.Header{
		{Name: "n", Value: "5"}, {Name: "f", Value: "1.5"}, {Name: "d", Value: "1.10"}, {Name: "z", Value: "007"},
		{Name: "b", Value: "true"}, {Name: "raw", Value: raw}, {Name: "m", Value: `{"a":["1"]}`},
	})
}

func TestRoutingAndProperties(t *testing.T) {
	scenario := mustParse(t, withoutMessages+
		`messages: [{body: {}, to: q, exchange: e, key: k, properties: {type: "t${n}", content_type: text/json}}]`)
	assertEqual(t, scenario.Envelopes()[0], scenarios.Envelope{
		Name: "m-1", ID: "m-1", Key: "k", Body: []byte("{}"), ContentType: "text/json",
		Destination: "q", Exchange: "e", Properties: map[string]string{"type": "t1"},
	})
}

func TestIDsAndNames(t *testing.T) {
	for messages, expected := range map[string]string{
		"{id: m-1, body: x}, {body: x, count: 2}":                     "m-1=m-1 m-2=m-2 m-3=m-3",
		"{body: x}, {id: m-1, body: x}":                               "mm-1=mm-1 m-1=m-1",
		"{id: a, body: x, count: 2}, {id: A, body: x}":                "a=a m-2=a m-3=A",
		"{id: null, body: x}, {id: m-1, body: x}, {id: a/b, body: x}": "mm-1= m-1=m-1 m-3=a/b",
		"{id: 007, body: x}, {id: 'o-${n}', body: x}":                 "007=007 o-2=o-2",
	} {
		var actual []string
		for _, envelope := range mustParse(t, withoutMessages+"messages: ["+messages+"]").Envelopes() {
			actual = append(actual, envelope.Name+"="+envelope.ID)
		}
		assertEqual(t, strings.Join(actual, " "), expected)
	}
}

func TestUUIDsAreDeterministic(t *testing.T) {
	const text = withoutMessages + `messages: [{id: "${uuid}", body: "${uuid}", count: 2}]`
	first, second := mustParse(t, text).Envelopes(), mustParse(t, text).Envelopes()
	assertEqual(t, first, second)
	assertEqual(t, first[0].ID, string(first[0].Body))
	assertEqual(t, uuid.MustParse(first[0].ID).Version(), 4)
	assertEqual(t, first[0].ID == first[1].ID, false)
}

func TestMessageGenerator(t *testing.T) {
	scenario := mustParse(t, withoutMessages+`messages: [{body: "a${n}", count: 2}, {body: "b${n}"}]`)
	generateMessage, err := scenario.MessageGenerator()
	assertEqual(t, err, nil)
	assertEqual(t, []scenarios.Envelope{generateMessage(1), generateMessage(2), generateMessage(3)}, scenario.Envelopes())
	assertEqual(t, generateMessage(3_000_000),
		scenarios.Envelope{Name: "m-3000000", ID: "m-3000000", Destination: "in", Body: []byte("b3000000")})

	for messages, expected := range map[string]string{
		`[{id: a, body: "${n}"}]`: "s.yaml:4:17: this message cannot be made distinct: its id is constant",
		`[{body: "$${n}"}]`:       "s.yaml:4:19: this message cannot be made distinct: its body is constant",
	} {
		_, err := mustParse(t, withoutMessages+"messages: "+messages).MessageGenerator()
		if !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%s: expected %q, actual %v", messages, expected, err)
		}
	}
}

func BenchmarkMessageGenerator(b *testing.B) {
	const text = withoutMessages + `messages: [{body: {id: "${uuid}", order: "o-${n}", cents: 100}}]`
	scenario, err := Parse("s.yaml", []byte(text), newOptions())
	if err != nil {
		b.Fatal(err)
	}
	generateMessage, err := scenario.MessageGenerator()
	if err != nil {
		b.Fatal(err)
	}
	for n := 1; b.Loop(); n++ {
		generateMessage(n)
	}
}
