package ldcache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unsafe"
)

// ErrNotACache marks a file that the loader ignores as a whole.
var ErrNotACache = errors.New("not a loader cache")

// Decode reads a cache in the old, the compat or the new format. The result's
// strings share data's memory, so data must not change afterwards.
func Decode(data []byte) (*Cache, error) {
	const typicalEntrySize = 56 // with its strings; a little low, so the slice is made once
	c := &Cache{Entries: make([]Entry, 0, min(len(data)/typicalEntrySize, maxEntries))}
	d := scan(data, func(e Entry) { c.Entries = append(c.Entries, e) })
	if d.err != nil {
		return nil, d.err
	}
	c.order, c.generator = d.order, d.generator
	return c, nil
}

// Scan is Decode for a caller that wants few of the entries.
func Scan(data []byte, visit func(Entry)) error { return scan(data, visit).err }

func scan(data []byte, visit func(Entry)) *decoder {
	text := unsafe.String(unsafe.SliceData(data), len(data))
	d := &decoder{data: data, text: text, visit: visit, order: binary.NativeEndian, textBudget: MaxSize}
	switch {
	case strings.HasPrefix(text, newMagic):
		d.newFormat(0)
	case strings.HasPrefix(text, oldMagic):
		d.oldFormat()
	default:
		d.err = ErrNotACache
	}
	return d
}

// decoder keeps its first error, and answers with zero values from then on.
type decoder struct {
	data       []byte
	text       string // data again, so that strings need no copy each
	visit      func(Entry)
	generator  string
	order      binary.ByteOrder
	textBudget int
	err        error
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// holds reports whether the file has size bytes at offset.
func (d *decoder) holds(offset, size uint64, what string) bool {
	if offset+size > uint64(len(d.data)) {
		d.fail("the file ends inside its %s", what)
	}
	return d.err == nil
}

func (d *decoder) holdsEntries(offset, count, size uint64) bool {
	if count > maxEntries {
		d.fail("it has over %d entries", maxEntries)
	}
	return d.holds(offset, count*size, "entries")
}

func (d *decoder) word(offset uint64) uint64 { return uint64(d.order.Uint32(d.data[offset:])) }

func (d *decoder) stringAt(offset uint64) string {
	if !d.holds(offset, 1, "strings") {
		return ""
	}
	rest := d.text[offset:]
	n := strings.IndexByte(rest[:min(len(rest), maxString)], 0)
	if n < 0 {
		d.fail("the string at byte %d has no end", offset)
		return ""
	}
	if d.textBudget -= n; d.textBudget < 0 {
		d.fail("its entries name over %d MiB of text", MaxSize>>20)
	}
	return rest[:n]
}

// entry reads the three fields that both formats share.
func (d *decoder) entry(at, stringsAt uint64) Entry {
	return Entry{
		Flags: Flags(d.word(at)),
		Name:  d.stringAt(stringsAt + d.word(at+4)),
		Path:  d.stringAt(stringsAt + d.word(at+8)),
	}
}

func (d *decoder) oldFormat() {
	if !d.holds(0, oldHeaderSize, "header") {
		return
	}
	count := d.word(oldCountAt)
	if !d.holdsEntries(oldHeaderSize, count, oldEntrySize) {
		return
	}
	end := oldHeaderSize + count*oldEntrySize
	// In a compat file the new table follows, and the loader reads only that.
	if next := (end + 7) &^ 7; next < uint64(len(d.text)) && strings.HasPrefix(d.text[next:], newMagic) {
		d.newFormat(next)
		return
	}
	for i := uint64(0); i < count && d.err == nil; i++ {
		d.visit(d.entry(oldHeaderSize+i*oldEntrySize, end))
	}
}

func (d *decoder) newFormat(base uint64) {
	if !d.holds(base, newHeaderSize, "header") {
		return
	}
	switch d.data[base+newOrderAt] & orderMask {
	case orderLittleEndian:
		d.order = binary.LittleEndian
	case orderBigEndian:
		d.order = binary.BigEndian
	}
	count := d.word(base + newCountAt)
	if !d.holdsEntries(base+newHeaderSize, count, newEntrySize) {
		return
	}
	subfolders := d.extension(base)
	for i := uint64(0); i < count && d.err == nil; i++ {
		at := base + newHeaderSize + i*newEntrySize
		e := d.entry(at, base)
		e.OSVersion, e.HWCap = uint32(d.word(at+12)), d.order.Uint64(d.data[at+16:])
		if isSubfolderEntry(e.HWCap) {
			index := e.HWCap & hwcapIndexMask
			if index >= uint64(len(subfolders)) {
				d.fail("entry %q names a glibc-hwcaps folder that is not listed", e.Name)
				return
			}
			e.HWCap, e.Subfolder = e.HWCap-index, subfolders[index]
		}
		d.visit(e)
	}
}

// extension reads what glibc 2.33 added. Its offsets count from the file's
// start, but those of the strings that it names from the new header.
func (d *decoder) extension(base uint64) (subfolders []string) {
	const maxSections, maxSubfolders = 64, 1024
	at := d.word(base + newExtensionAt)
	if at == 0 || !d.holds(at, extensionHeaderSize, "extension") {
		return nil
	}
	count := d.word(at + 4)
	if d.word(at) != extensionMagic || count > maxSections {
		d.fail("its extension is damaged")
	}
	if !d.holds(at+extensionHeaderSize, count*sectionSize, "extension") {
		return nil
	}
	for i := range count {
		section := at + extensionHeaderSize + i*sectionSize
		offset, size := d.word(section+8), d.word(section+12)
		if !d.holds(offset, size, "extension") {
			return nil
		}
		switch d.word(section) {
		case tagGenerator:
			d.generator = d.text[offset : offset+size]
		case tagSubfolders:
			subfolders = make([]string, min(size/4, maxSubfolders))
			for j := range subfolders {
				subfolders[j] = d.stringAt(base + d.word(offset+4*uint64(j)))
			}
		}
	}
	return subfolders
}
