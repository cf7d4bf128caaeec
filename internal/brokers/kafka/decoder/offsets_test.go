package decoder

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestOffsetSetMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set offsetSet
		var model []int64
		offsets := rapid.Int64Range(0, 30)
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				offset := offsets.Draw(t, "offset")
				set.add(offset)
				model = slices.Compact(slices.Sorted(slices.Values(append(model, offset))))
			},
			"removeBelow": func(t *rapid.T) {
				end := offsets.Draw(t, "end")
				set.removeBelow(end)
				model = slices.DeleteFunc(model, func(offset int64) bool { return offset < end })
			},
			"": func(t *rapid.T) {
				start, end := offsets.Draw(t, "start"), offsets.Draw(t, "end")
				expected := slices.DeleteFunc(slices.Clone(model), func(offset int64) bool { return offset < start || offset >= end })
				actual := set.listBetween(start, end)
				if !slices.Equal(actual, expected) || set.contains(start) != slices.Contains(model, start) {
					t.Fatalf("%v in [%d, %d): expected %v, actual %v", set, start, end, expected, actual)
				}
			},
		})
	})
}
