package codec

import (
	"bytes"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRequestsRoundTrip(t *testing.T) {
	var buffers Buffers
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if !IsSupported(key) || key == kmsg.SASLHandshake {
			continue
		}
		request := key.Request()
		for version := range request.MaxVersion() + 1 {
			request.SetVersion(version)
			expected := EncodeRequest(nil, Header{CorrelationID: 7, ClientID: new("client")}, request)
			frame, err := buffers.ReadFrame(bytes.NewReader(expected))
			if err != nil {
				t.Fatal(err)
			}
			header, decoded, err := DecodeRequest(frame)
			if err != nil {
				t.Fatal(err)
			}
			if actual := EncodeRequest(nil, header, decoded); !bytes.Equal(actual, expected) {
				t.Errorf("%s version %d: expected %q, actual %q", key.Name(), version, expected, actual)
			}
		}
	}
}

func TestBatchRoundTrips(t *testing.T) {
	headers := []kgo.RecordHeader{{Key: IDHeader, Value: []byte("m-1")}, {Key: IDHeader, Value: []byte("m-2")}}
	batch := EncodeBatch([]*kgo.Record{{Value: []byte("first")}, {Value: []byte("second"), Headers: headers}}, 5, 1, 0)
	records, nextOffset, err := DecodeRecords(&kmsg.FetchResponseTopicPartition{RecordBatches: batch}, DecodeOptions{Offset: 1})
	if err != nil || len(records) != 1 || nextOffset != 2 {
		t.Fatalf("expected 1 record and next offset 2, actual %d and %d with error %v", len(records), nextOffset, err)
	}
	if record := records[0]; string(record.Value) != "second" || MessageID(record) != "m-2" || record.ProducerID != 5 {
		t.Errorf("expected the second record with id m-2 from producer 5, actual %+v", record)
	}
}

func TestStripPrefixesRemovesOtherTrials(t *testing.T) {
	var response kmsg.MetadataResponse
	for _, name := range []string{"p1.out", "p12.out", "p1.in", "p2.in", "__consumer_offsets"} {
		response.Topics = append(response.Topics, kmsg.MetadataResponseTopic{Topic: &name})
	}
	names := NameMapper{Prefix: "p1.", TopicPrefixes: map[string]string{"in": "p2."}}
	names.StripPrefixes(&response, nil)
	var actual []string
	for _, topic := range response.Topics {
		actual = append(actual, *topic.Topic)
	}
	if expected := []string{"out", "in"}; !slices.Equal(actual, expected) {
		t.Errorf("expected %v, actual %v", expected, actual)
	}
}

// A name in a field that the rewriter does not know would be shared between trials.
func TestEveryStringFieldIsClassified(t *testing.T) {
	nonNameFields := strings.Fields(`AssignorName ClientHost ClientID ClientSoftwareName ClientSoftwareVersion ClusterID ConfigNames
		Documentation ErrorMessage GroupState GroupType Host InstanceID LeaderID Mechanism MemberID Metadata Name Protocol
		ProtocolType Rack RackID Reason ResourceName ServerAssignor State StatesFilter SubscribedTopicRegex
		SupportedMechanisms TypesFilter Value`)
	addPrefix := func(name string, _ bool) (string, bool) { return "p." + name, true }
	var checkType func(typ reflect.Type, field string)
	checkType = func(typ reflect.Type, field string) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice:
			checkType(typ.Elem(), field)
		case reflect.Struct:
			for inner := range typ.Fields() {
				checkType(inner.Type, inner.Name)
			}
		case reflect.String:
			text := "name"
			rewriter{rename: addPrefix}.walk(reflect.ValueOf(&text), field)
			if renamed := text == "p.name"; renamed == slices.Contains(nonNameFields, field) {
				t.Errorf("field %s became %q", field, text)
			}
		}
	}
	for key := range kmsg.Key(kmsg.MaxKey + 1) {
		if IsSupported(key) {
			checkType(reflect.TypeOf(key.Request()), "")
			checkType(reflect.TypeOf(key.Response()), "")
		}
	}
}

func TestPatternMatchesOnlyOwnPrefix(t *testing.T) {
	names := NameMapper{Prefix: "p1."}
	for _, pattern := range []string{"top.*", "^top.*$", "(^a)|(^topups)", "(?i)TOPUPS", ".*"} {
		prefixed := regexp.MustCompile("^(?:" + names.PrefixPattern(pattern) + ")$")
		if !prefixed.MatchString("p1.topups") || prefixed.MatchString("p12.topups") {
			t.Errorf("%s became %s", pattern, prefixed)
		}
	}
}
