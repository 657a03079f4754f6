package ldcache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// ErrNotACache marks a file that the loader ignores as a whole.
var ErrNotACache = errors.New("not a loader cache")

// Decode reads a cache in the old, the compat or the new format.
func Decode(data []byte) (*Cache, error) {
	d := decoder{data: data, text: string(data), order: binary.NativeEndian, textBudget: MaxSize}
	var c *Cache
	switch {
	case bytes.HasPrefix(data, []byte(newMagic)):
		c = d.newFormat(0)
	case bytes.HasPrefix(data, []byte(oldMagic)):
		c = d.oldFormat()
	default:
		return nil, ErrNotACache
	}
	if d.err != nil {
		return nil, d.err
	}
	return c, nil
}

// decoder keeps its first error, and answers with zero values from then on.
type decoder struct {
	data       []byte
	text       string // data again, so that strings need no copy each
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

func (d *decoder) oldFormat() *Cache {
	if !d.holds(0, oldHeaderSize, "header") {
		return nil
	}
	count := d.word(oldCountAt)
	if !d.holds(oldHeaderSize, count*oldEntrySize, "entries") {
		return nil
	}
	end := oldHeaderSize + count*oldEntrySize
	// In a compat file the new table follows, and the loader reads only that.
	if next := (end + 7) &^ 7; next < uint64(len(d.text)) && strings.HasPrefix(d.text[next:], newMagic) {
		return d.newFormat(next)
	}
	c := &Cache{Entries: make([]Entry, count), order: d.order}
	for i := range count {
		c.Entries[i] = d.entry(oldHeaderSize+i*oldEntrySize, end)
	}
	return c
}

func (d *decoder) newFormat(base uint64) *Cache {
	if !d.holds(base, newHeaderSize, "header") {
		return nil
	}
	switch d.data[base+newOrderAt] & orderMask {
	case orderLittleEndian:
		d.order = binary.LittleEndian
	case orderBigEndian:
		d.order = binary.BigEndian
	}
	count := d.word(base + newCountAt)
	if !d.holds(base+newHeaderSize, count*newEntrySize, "entries") {
		return nil
	}
	generator, subfolders := d.extension(base)
	c := &Cache{Entries: make([]Entry, count), order: d.order, generator: generator}
	for i := range count {
		at := base + newHeaderSize + i*newEntrySize
		e := d.entry(at, base)
		e.OSVersion, e.HWCap = uint32(d.word(at+12)), d.order.Uint64(d.data[at+16:])
		if isSubfolderEntry(e.HWCap) {
			index := e.HWCap & hwcapIndexMask
			if index >= uint64(len(subfolders)) {
				d.fail("entry %q names a glibc-hwcaps folder that is not listed", e.Name)
				return nil
			}
			e.HWCap, e.Subfolder = e.HWCap-index, subfolders[index]
		}
		c.Entries[i] = e
	}
	return c
}

// extension reads what glibc 2.33 added. Its offsets count from the file's
// start, but those of the strings that it names from the new header.
func (d *decoder) extension(base uint64) (generator string, subfolders []string) {
	const maxSections, maxSubfolders = 64, 1024
	at := d.word(base + newExtensionAt)
	if at == 0 || !d.holds(at, extensionHeaderSize, "extension") {
		return "", nil
	}
	count := d.word(at + 4)
	if d.word(at) != extensionMagic || count > maxSections {
		d.fail("its extension is damaged")
	}
	if !d.holds(at+extensionHeaderSize, count*sectionSize, "extension") {
		return "", nil
	}
	for i := range count {
		section := at + extensionHeaderSize + i*sectionSize
		offset, size := d.word(section+8), d.word(section+12)
		if !d.holds(offset, size, "extension") {
			return "", nil
		}
		switch d.word(section) {
		case tagGenerator:
			generator = d.text[offset : offset+size]
		case tagSubfolders:
			subfolders = make([]string, min(size/4, maxSubfolders))
			for j := range subfolders {
				subfolders[j] = d.stringAt(base + d.word(offset+4*uint64(j)))
			}
		}
	}
	return generator, subfolders
}
