package classify

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/mqdup/mqdup/verify/internal/invariant"
	"github.com/mqdup/mqdup/verify/internal/normalize"
	"github.com/mqdup/mqdup/verify/internal/text"
	"github.com/mqdup/mqdup/verify/snapshot"
)

// Role is the purpose that a table has for the consumer.
type Role uint8

// The roles, from most to least strictly compared.
const (
	RoleEffect Role = iota // compared in full
	// RolePossibleDedupe is keyed by message id and has only processing metadata, but is not named like a dedupe table:
	// notifications(message_id, status). It is compared, but may have extra rows with new message ids.
	RolePossibleDedupe
	RoleMarker // a flag that may be missing or extra; numbers are compared, because a 1 may be a count
	RoleDedupe // a dedupe record or a lock
	RoleCursor // the next value of a sequence, or a stored offset
)

var maskReasons = [...]string{
	RolePossibleDedupe: "keyed by message id, so a new id may add a row",
	RoleMarker:         "a marker or lock, which may be missing or extra",
	RoleDedupe:         "a dedupe record or lock, not an effect",
	RoleCursor:         "a sequence or a stored offset, not an effect",
}

// classifyTable returns the strictest role of any record. inBaseline means that the baseline runs write to the table.
func (c *Classifier) classifyTable(id normalize.TableID, records normalize.Records, inBaseline bool) Role {
	if id.Layout == snapshot.Calls || id.Layout == snapshot.Published || c.isUsedByInvariant(id, records) {
		return RoleEffect
	}
	if id.Layout == snapshot.Keys {
		return slices.Min(lo.Map(records, func(r normalize.Record, _ int) Role { return c.classifyKey(r, inBaseline) }))
	}
	return slices.Min(lo.Map(records, func(r normalize.Record, _ int) Role { return c.classifyRow(r) }))
}

func (c *Classifier) isUsedByInvariant(id normalize.TableID, records normalize.Records) bool {
	mentionsTable := func(store, query string) bool {
		if store != id.Store || query == "" {
			return false
		}
		if id.Layout != snapshot.Keys {
			words := strings.FieldsFunc(query, func(r rune) bool { return r < 128 && r != '_' && !text.IsAlnum(byte(r)) })
			return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, text.LeafName(id.Table)) })
		}
		patterns := lo.Map(strings.Fields(query), func(s string, _ int) string { return strings.Trim(s, `"'`) })
		matchesKey := text.CompileGlobs(patterns...)
		return slices.ContainsFunc(records, func(r normalize.Record) bool { return matchesKey(r.Row[snapshot.KeyName]) })
	}
	return slices.ContainsFunc(c.Invariants, func(inv invariant.Invariant) bool {
		return mentionsTable(inv.Store, inv.Query) || mentionsTable(inv.Store, inv.UniqueTable()) ||
			inv.Same != nil && mentionsTable(inv.Same.Store, inv.Same.Query)
	})
}

// findDeliveryID reports whether cell identifies a delivery, and whether that id is also a business id.
func (c *Classifier) findDeliveryID(cell normalize.Cell) (found, isBusinessID bool) {
	name, raw := text.LeafName(cell.Path), cell.Raw
	isIDCell := text.IsIDName(name) || cell.Path == normalize.FieldPath
	for _, id := range c.DeliveryIDs {
		// The message id 1 must not match every 1, or o-1.
		if text.IsDigits(id) && (raw != id || !isIDCell) && !strings.HasSuffix(raw, ":"+id) {
			continue
		}
		if text.HasWord(raw, id) || len(id) == normalize.UUIDLength && strings.EqualFold(raw, strings.ReplaceAll(id, "-", "")) {
			return true, c.Messages.BusinessIDs[id] && !text.IsDeliveryIDName(name)
		}
	}
	return hasPosition(cell) || text.IsDeliveryIDName(name) && (c.Messages.HasValue(raw) || isDigest(raw)), false
}

func hasPosition(cell normalize.Cell) bool {
	return strings.Contains(cell.Value, normalize.PositionMask)
}

func isDigest(s string) bool { return len(s) >= 32 && text.IsHex(s) }

// isProcessingMetadata reports whether cell only describes how a message was processed.
func (c *Classifier) isProcessingMetadata(cell normalize.Cell) bool {
	name, raw := text.LeafName(cell.Path), cell.Raw
	column, _, _ := strings.Cut(cell.Path, ".")
	switch {
	case raw == "", cell.IsFullyMasked(), isDigest(raw), c.Messages.IsBodyCopy(cell), slices.Contains(c.Config.Inputs, raw),
		text.IsRoutingName(name), text.IsRoutingName(column), text.IsRetryName(name),
		c.Messages.Keys[raw] && strings.HasSuffix(text.NormalizeName(name), "key"):
		return true
	case c.Messages.HasField(name, raw):
		return false
	}
	return text.IsInstanceName(name) || text.IsStatusName(name) && (!c.Messages.HasValue(raw) || text.IsDigits(raw))
}

func (c *Classifier) classifyRow(r normalize.Record) Role {
	if c.isSequenceRow(r) {
		return RoleCursor
	}
	var hasDeliveryID, hasBusinessID bool
	for _, cell := range r.Cells {
		if c.Messages.IsBodyCopy(cell) && cell.ColumnValue != cell.Raw {
			continue
		}
		found, isBusinessID := c.findDeliveryID(cell)
		if !found && !c.isProcessingMetadata(cell) {
			return RoleEffect
		}
		hasDeliveryID, hasBusinessID = hasDeliveryID || found, hasBusinessID || isBusinessID
	}
	t := r.Table
	hasOffset := slices.ContainsFunc(t.Columns, func(column snapshot.Column) bool { return c.Messages.IsOffset(column.Name) })
	hasOffsetKey := slices.ContainsFunc(slices.Concat(t.Unique...), c.Messages.IsOffset) || slices.ContainsFunc(r.Cells, hasPosition)
	hasDedupeName := text.IsDedupeName(t.Name) || text.IsLockName(t.Name)
	switch {
	case hasBusinessID && hasDedupeName:
		return RolePossibleDedupe
	case hasBusinessID:
		return RoleEffect
	case hasOffsetKey, hasOffset && !hasDeliveryID, hasDeliveryID && hasDedupeName:
		return RoleDedupe
	case hasDeliveryID:
		return RolePossibleDedupe
	}
	return RoleEffect
}

// isSequenceRow reports whether r is the state of an id generator: its next value and, optionally, its name.
func (c *Classifier) isSequenceRow(r normalize.Record) bool {
	i := slices.IndexFunc(r.Cells, func(cell normalize.Cell) bool { return text.IsSequenceName(cell.Path) && text.IsDigits(cell.Raw) })
	return i >= 0 && !c.Messages.FieldNames[text.NormalizeName(r.Cells[i].Path)] && len(r.Cells) <= 2 &&
		lo.EveryBy(r.Cells, func(cell normalize.Cell) bool {
			return cell.Path == r.Cells[i].Path ||
				text.ParseNumber(cell.Raw) == nil && cell.Raw == cell.Value && !c.Messages.HasValue(cell.Raw)
		})
}

type keyTraits struct {
	hasDeliveryID, hasBusinessID bool // in the key or field; see findDeliveryID
	isFlag                       bool // the value is processing metadata
	isFromMessage, isNumeric     bool // of the value
}

func (c *Classifier) inspectKey(r normalize.Record) keyTraits {
	k := keyTraits{isFlag: true, isNumeric: r.HasNumericValue()}
	for _, cell := range r.Cells {
		found, isBusinessID := c.findDeliveryID(cell)
		inMessage := c.Messages.HasValue(cell.Raw)
		if cell.Path == normalize.KeyPath || strings.HasPrefix(cell.Path, normalize.FieldPath) {
			k.hasDeliveryID, k.hasBusinessID = k.hasDeliveryID || found, k.hasBusinessID || isBusinessID
		} else if !found && !c.isProcessingMetadata(cell) && cell.Raw != "1" && (!text.IsFlagValue(cell.Raw) || inMessage) {
			// Single digits occur in messages by coincidence.
			k.isFlag, k.isFromMessage = false, k.isFromMessage || len(cell.Raw) > 1 && inMessage
		}
	}
	return k
}

func (c *Classifier) classifyKey(r normalize.Record, inBaseline bool) Role {
	key, isString, expires := r.Row[snapshot.KeyName], r.Row[snapshot.KeyType] == "string", r.Row[snapshot.KeyExpires] == "true"
	// A key or hash field can belong to one instance, such as the time of its last message.
	isPerInstance := strings.Contains(r.Cell(normalize.KeyPath).Value+r.Cell(normalize.FieldPath).Value, normalize.InstanceMask)
	switch k := c.inspectKey(r); {
	case r.IsSequenceElement():
		return RoleEffect
	case k.isNumeric && slices.ContainsFunc(strings.Split(key, ":"), c.Messages.IsOffset):
		return RoleCursor
	case k.hasDeliveryID && text.IsRetryName(key) && k.isNumeric:
		return RoleDedupe
	case k.isFromMessage, k.isNumeric && text.IsCounterName(key):
		return RoleEffect
	case text.IsLockName(key) && (expires && !k.isNumeric || k.isFlag):
		return RoleDedupe
	case k.isFlag && !k.isNumeric && !k.hasDeliveryID && isPerInstance:
		return RoleMarker
	case k.hasDeliveryID:
		return k.classifyDeliveryKey(key, isString, expires)
	case isString && expires && (!inBaseline || k.isFlag && !k.isNumeric),
		isString && k.isFlag && (text.IsDedupeName(key) || expires && text.IsSentName(key)) && c.identifiesOneMessage(r):
		return RoleMarker
	}
	return RoleEffect
}

func (k keyTraits) classifyDeliveryKey(key string, isString, expires bool) Role {
	switch {
	case text.IsDedupeName(key) && (k.isFlag || isString):
		return RoleDedupe
	case !k.isFlag:
		return RoleEffect
	case expires && (isString || !k.hasBusinessID), isString && text.IsMessageName(key):
		return RoleMarker
	case k.hasBusinessID:
		return RoleEffect
	}
	return RolePossibleDedupe
}

// identifiesOneMessage distinguishes done:o-1 from a count of processed messages, whether global or per entity.
func (c *Classifier) identifiesOneMessage(r normalize.Record) bool {
	key := r.Cell(normalize.KeyPath)
	if strings.Contains(key.Value, normalize.IDMask) || slices.ContainsFunc(strings.Split(key.Raw, ":"), isDigest) {
		return true
	}
	isUniqueValueInKey := func(value string, messageCount int) bool { return messageCount == 1 && text.HasWord(key.Raw, value) }
	_, ok := lo.FindKeyBy(c.Messages.ValueCounts, isUniqueValueInKey)
	return ok
}
