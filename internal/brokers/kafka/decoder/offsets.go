package decoder

import (
	"slices"
	"sort"
)

// offsetSet is a set of offsets. It stores sorted ranges, so consecutive offsets take constant memory.
type offsetSet struct{ ranges []offsetRange }

type offsetRange struct{ start, end int64 } // end is exclusive

// findRange returns the index of the first range that ends after offset.
func (s *offsetSet) findRange(offset int64) int {
	return sort.Search(len(s.ranges), func(i int) bool { return s.ranges[i].end > offset })
}

func (s *offsetSet) contains(offset int64) bool {
	i := s.findRange(offset)
	return i < len(s.ranges) && s.ranges[i].start <= offset
}

func (s *offsetSet) add(offset int64) {
	switch i := s.findRange(offset); {
	case i < len(s.ranges) && s.ranges[i].start <= offset:
	case i > 0 && s.ranges[i-1].end == offset:
		s.ranges[i-1].end++
	default:
		s.ranges = slices.Insert(s.ranges, i, offsetRange{offset, offset + 1})
	}
}

// listBetween returns the offsets in [start, end) in ascending order.
func (s *offsetSet) listBetween(start, end int64) (offsets []int64) {
	for i := s.findRange(start); i < len(s.ranges) && s.ranges[i].start < end; i++ {
		for offset := max(s.ranges[i].start, start); offset < min(s.ranges[i].end, end); offset++ {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func (s *offsetSet) removeBelow(end int64) {
	s.ranges = s.ranges[s.findRange(end):]
	if len(s.ranges) > 0 {
		s.ranges[0].start = max(s.ranges[0].start, end)
	}
}
