package normalize

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// The placeholders that replace generated values.
const IDMask, PositionMask, InstanceMask = "<id>", "<position>", "<instance>"

// MaskPattern matches any placeholder of a generated value.
var MaskPattern = regexp.MustCompile(`<(?:id|position|instance|time[-+\w]*)>`)

// IsFullyMasked reports whether the value of c consists only of placeholders and punctuation.
func (c Cell) IsFullyMasked() bool {
	return MaskPattern.MatchString(c.Value) && text.NormalizeName(MaskPattern.ReplaceAllString(c.Value, "")) == ""
}

// Mask is a location that the comparison excluded, and the reason.
type Mask struct {
	Location string `json:"where"` // "db.orders.id"
	Reason   string `json:"why"`
}

// Normalizer converts rows to records and masks their generated values. It is not safe for concurrent use.
type Normalizer struct {
	*Model
	DeliveryIDs []string      // the ids of the messages, including those that the trial created
	loadTokens  MessageTokens // in addition to the tokens of Config.Messages
	clock       clock
	narrowClock *clock // if set, a time is masked only if it is also in one of this clock's windows
	instanceIDs []string
	traits      map[columnID]columnTraits
	recorded    map[recordedMask]bool
}

type recordedMask struct {
	columnID
	reason string
}

type columnTraits struct{ isIgnored, isDeliveryMetadata, isInstance, isSerial bool }

// NewNormalizer returns a Normalizer for one trial. See verify.Options for newIDs and snapshotTime, which may be zero.
func (m *Model) NewNormalizer(newIDs []string, snapshotTime time.Time) *Normalizer {
	n := &Normalizer{
		Model: m, clock: newClock(m.Config.Since, m.Config.Until, m.relativeTimes),
		DeliveryIDs: slices.Concat(m.Messages.deliveryIDs, newIDs),
		instanceIDs: slices.DeleteFunc(slices.Clone(m.Config.InstanceIDs), m.Messages.HasValue),
		traits:      map[columnID]columnTraits{}, recorded: map[recordedMask]bool{},
	}
	if !snapshotTime.IsZero() {
		n.narrowClock = new(newClock(m.Config.Since, snapshotTime, m.observedTimes))
	}
	return n
}

// SetLoad prepares n for a soak pass whose messages contain tokens, and whose stores are scanned no later than until.
func (n *Normalizer) SetLoad(tokens MessageTokens, until time.Time) {
	n.loadTokens = tokens
	if until.After(n.Config.Until) {
		n.clock = newClock(n.Config.Since, until, n.relativeTimes)
	}
}

// RecordMask adds the cell at path, or the whole table if path is empty, to Model.Masks.
func (n *Normalizer) RecordMask(id TableID, path, reason string) {
	if key := (recordedMask{columnID{id, path}, reason}); !n.recorded[key] {
		n.recorded[key] = true
		n.Masks.Store(Mask{id.Location(path), reason}, true)
	}
}

const reasonIgnored, reasonGeneratedID = "listed in `ignore`", "a generated id"

// ReadRow converts a row to a record, or returns false if the row is ignored. id is the result of Identify.
func (n *Normalizer) ReadRow(id TableID, t *snapshot.Table, row snapshot.Row) (Record, bool) {
	if n.isRowIgnored(id, t, row) {
		n.RecordMask(id, "", reasonIgnored)
		return Record{}, false
	}
	cells := SplitRow(t, row)
	kept := cells[:0]
	for _, c := range cells {
		c.Path = replaceTokens(c.Path, func(token string) string { return n.maskToken(token, &Cell{}) })
		switch traits := n.columnTraits(t, columnID{id, c.Path}); {
		case traits.isIgnored,
			t.Layout == snapshot.Keys && n.isIgnored(TableID{t.Store, t.Name, row[snapshot.KeyName], t.Layout}.Location(c.Path)):
			n.RecordMask(id, c.Path, reasonIgnored)
		case traits.isDeliveryMetadata:
			n.RecordMask(id, c.Path, "delivery metadata, which a redelivery changes")
		default:
			n.maskCell(id, t, traits, &c)
			kept = append(kept, c)
		}
	}
	slices.SortStableFunc(kept, func(a, b Cell) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Value, b.Value)) })
	return Record{t, row, kept}, true
}

func (n *Normalizer) isRowIgnored(id TableID, t *snapshot.Table, row snapshot.Row) bool {
	if t.Layout == snapshot.Keys {
		return n.isIgnored(text.JoinPath(t.Store, row[snapshot.KeyName], row[snapshot.KeyField]))
	}
	return len(n.Config.Ignore) > 0 && n.columnTraits(t, columnID{TableID: id}).isIgnored
}

func (n *Normalizer) columnTraits(t *snapshot.Table, c columnID) columnTraits {
	if traits, ok := n.traits[c]; ok {
		return traits
	}
	isListed := n.isIgnored(c.Location(c.path)+".") || n.isIgnored(text.JoinPath(c.Store, c.Table, c.path))
	traits := columnTraits{
		isIgnored: t.Layout != snapshot.Keys && isListed, isDeliveryMetadata: n.Messages.isDeliveryMetadata(c.path),
		isInstance: text.IsInstanceName(text.LeafName(c.path)), isSerial: n.IsSerial(t, c.path),
	}
	const maxCached = 10_000 // JSON whose keys are data has an unbounded number of paths
	if len(n.traits) < maxCached {
		n.traits[c] = traits
	}
	return traits
}

func (n *Normalizer) isMessageToken(token string) bool {
	return n.Messages.tokens.has(token) || n.loadTokens.tokens.has(token)
}

func (n *Normalizer) maskToken(token string, c *Cell) string {
	if n.isMessageToken(token) || n.seededIDs.has(token) {
		return ""
	}
	c.IDs = append(c.IDs, token)
	return IDMask
}

func (n *Normalizer) maskCell(id TableID, t *snapshot.Table, traits columnTraits, c *Cell) {
	c.Value = c.Raw
	setValue := func(value, reason string) {
		if value != c.Value {
			c.Value = value
			n.RecordMask(id, c.Path, reason)
		}
	}
	setValue(replaceTokens(c.Value, func(token string) string { return n.maskToken(token, c) }), reasonGeneratedID)
	if traits.isSerial && c.IDs == nil && tokenLengthAt(c.Raw, 0) == 0 {
		if serial := serialID(qualifyColumn(t, c.Path), c.Raw); !n.seededIDs.has(serial) {
			c.IDs = []string{serial}
			setValue(IDMask, reasonGeneratedID)
		}
	}
	setValue(n.maskTimes(c.Value), "a time derived from the current time")
	setValue(n.maskPositions(c.Value), "a topic, partition and offset")
	setValue(n.maskInstanceIDs(c.Value, traits.isInstance), "an instance id")
}

func (n *Normalizer) maskTimes(s string) string {
	return n.clock.replaceTimes(s, func(t time.Time, _ bool) string {
		if n.isMessageToken(timeKey(t)) || n.narrowClock != nil && n.narrowClock.findMask(t) == "" {
			return ""
		}
		return n.clock.findMask(t)
	})
}

func (n *Normalizer) maskPositions(s string) string {
	if !slices.ContainsFunc(n.Config.Inputs, func(input string) bool { return strings.Contains(s, input) }) {
		return s
	}
	return n.positionPattern.ReplaceAllStringFunc(s, func(position string) string {
		return lo.Ternary(n.Messages.HasValue(position), position, PositionMask)
	})
}

// maskInstanceIDs leaves s unchanged if a message contains it, unless isInstanceColumn is set.
func (n *Normalizer) maskInstanceIDs(s string, isInstanceColumn bool) string {
	for _, id := range n.instanceIDs {
		if strings.Contains(s, id) && (isInstanceColumn || !n.Messages.HasValue(s)) {
			s = text.ReplaceWord(s, id, InstanceMask)
		}
	}
	return s
}

// Identify returns the id of the table that row belongs to. Keys, and calls, that differ only in data share a key pattern.
func (n *Normalizer) Identify(t *snapshot.Table, row snapshot.Row) TableID {
	id := IDOf(t)
	switch t.Layout {
	case snapshot.Keys:
		id.KeyPattern = n.inferKeyPattern(row[snapshot.KeyName], ":")
	case snapshot.Calls:
		path, _, _ := strings.Cut(row[snapshot.CallPath], "?")
		id.KeyPattern = row[snapshot.CallMethod] + " " + n.inferKeyPattern(path, "/")
	}
	return id
}

func (n *Normalizer) inferKeyPattern(name, separator string) string {
	name = replaceTokens(name, func(string) string { return "*" })
	name = MaskPattern.ReplaceAllString(n.maskInstanceIDs(n.maskPositions(n.maskTimes(name)), false), "*")
	parts := strings.Split(name, separator)
	for i, part := range parts {
		dataStart := strings.IndexAny(part, "*0123456789")
		switch {
		case i > 0 && (n.Messages.HasValue(part) || slices.Contains(n.DeliveryIDs, part)):
			parts[i] = "*"
		case dataStart >= 0 && (separator == ":" || dataStart != 1 || part[0] != 'v'):
			parts[i] = part[:strings.LastIndexAny(part[:dataStart], "_.")+1] + "*"
			if prefix, _, ok := strings.Cut(part[:dataStart], "-"); ok && i == 0 && parts[i] == "*" {
				parts[i] = prefix + "-*"
			}
		}
	}
	return strings.Join(parts, separator)
}

// UUIDLength is the length of a UUID in text form.
const UUIDLength = 36

const ulidAlphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZabcdefghjkmnpqrstvwxyz"

// replaceTokens calls replace with each UUID, ULID, ObjectId and 32-digit hex token in s, in lower case without hyphens,
// and substitutes the result unless it is empty. It avoids a regular expression because it runs on every seeded row.
func replaceTokens(s string, replace func(token string) string) string {
	const minTokenLength = 24
	var b strings.Builder
	copied := 0
	for i := 0; i+minTokenLength <= len(s); i++ {
		length := tokenLengthAt(s, i)
		if length == 0 {
			continue
		}
		if replacement := replace(strings.ToLower(strings.ReplaceAll(s[i:i+length], "-", ""))); replacement != "" {
			b.WriteString(s[copied:i] + replacement)
			copied = i + length
		}
		i += length - 1
	}
	return b.String() + s[copied:]
}

// tokenLengthAt returns the length of the token that starts at s[i], or 0.
func tokenLengthAt(s string, i int) int {
	rest := s[i:]
	if len(rest) >= UUIDLength && rest[8] == '-' && rest[13] == '-' && rest[18] == '-' && rest[23] == '-' &&
		text.IsHex(strings.Replace(rest[:UUIDLength], "-", "", 4)) {
		return UUIDLength
	}
	if i > 0 && text.IsAlnum(s[i-1]) {
		return 0
	}
	length := 0
	for length < len(rest) && text.IsAlnum(rest[length]) {
		length++
	}
	word := rest[:length]
	isHex := (length == 24 || length == 32) && text.IsHex(word)
	isULID := length == 26 && word[0] == '0' && strings.Trim(word, ulidAlphabet) == ""
	if (isHex || isULID) && !text.IsDigits(word) {
		return length
	}
	return 0
}

// hashSet is a set of strings that stores an 8-byte hash of each.
type hashSet map[uint64]bool

func (h hashSet) add(s string) { h[xxhash.Sum64String(s)] = true }

func (h hashSet) has(s string) bool { return h[xxhash.Sum64String(s)] }
