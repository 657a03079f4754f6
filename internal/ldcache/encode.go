package ldcache

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Encode writes the new format, which every loader since glibc 2.2 reads.
func (c *Cache) Encode() []byte {
	order := c.order
	if order == nil {
		order = binary.NativeEndian
	}
	stringsAt := newHeaderSize + len(c.Entries)*newEntrySize
	size := stringsAt + len(c.generator) + 256
	var subfolders []string
	for _, e := range c.Entries {
		size += len(e.Path) + 1
		if isSubfolderEntry(e.HWCap) {
			subfolders = append(subfolders, e.Subfolder)
		}
	}
	slices.Sort(subfolders)
	subfolders = slices.Compact(subfolders)

	w := encoder{out: make([]byte, stringsAt, size), order: order}
	for i, e := range c.Entries {
		pathAt := w.addString(e.Path)
		// The name is nearly always the end of the path, and then shares its bytes.
		nameAt := pathAt + len(e.Path) - len(e.Name)
		if !strings.HasSuffix(e.Path, e.Name) {
			nameAt = w.addString(e.Name)
		}
		if isSubfolderEntry(e.HWCap) {
			index, _ := slices.BinarySearch(subfolders, e.Subfolder)
			e.HWCap |= uint64(index)
		}
		at := newHeaderSize + i*newEntrySize
		w.putWords(at, uint32(e.Flags), uint32(nameAt), uint32(pathAt), e.OSVersion)
		order.PutUint64(w.out[at+16:], e.HWCap)
	}
	subfoldersAt := make([]uint32, len(subfolders))
	for i, name := range subfolders {
		subfoldersAt[i] = uint32(w.addString(name))
	}

	copy(w.out, newMagic)
	w.putWords(newCountAt, uint32(len(c.Entries)))
	w.putWords(newStringsAt, uint32(len(w.out)-stringsAt))
	w.out[newOrderAt] = orderLittleEndian
	if order.Uint16([]byte{0, 1}) == 1 {
		w.out[newOrderAt] = orderBigEndian
	}
	w.addExtension(c.generator, subfoldersAt)
	return w.out
}

type encoder struct {
	out   []byte
	order binary.ByteOrder
}

func (w *encoder) addString(s string) (offset int) {
	offset = len(w.out)
	w.out = append(append(w.out, s...), 0)
	return offset
}

func (w *encoder) putWords(offset int, words ...uint32) {
	for i, word := range words {
		w.order.PutUint32(w.out[offset+4*i:], word)
	}
}

func (w *encoder) addWords(words ...uint32) {
	offset := len(w.out)
	w.out = append(w.out, make([]byte, 4*len(words))...)
	w.putWords(offset, words...)
}

func (w *encoder) addExtension(generator string, subfoldersAt []uint32) {
	if generator == "" && len(subfoldersAt) == 0 {
		return
	}
	w.out = append(w.out, make([]byte, -len(w.out)&3)...)
	w.putWords(newExtensionAt, uint32(len(w.out)))

	const sections = 2
	listAt := uint32(len(w.out) + extensionHeaderSize + sections*sectionSize)
	listSize := uint32(4 * len(subfoldersAt))
	w.addWords(extensionMagic, sections)
	w.addWords(tagGenerator, 0, listAt+listSize, uint32(len(generator)))
	w.addWords(tagSubfolders, 0, listAt, listSize)
	w.addWords(subfoldersAt...)
	w.out = append(w.out, generator...)
}
