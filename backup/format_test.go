package backup

import (
	"bytes"
	"hash/crc32"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var sampleHeader = Header{Stores: 2, Taken: time.UnixMicro(1_700_000_000_000_000)}

func written(t testing.TB, h Header, parts ...[]byte) []byte {
	var file bytes.Buffer
	w, err := NewWriter(&file, h)
	require.NoError(t, err)
	for _, part := range parts {
		require.NoError(t, w.Part(part))
	}
	require.NoError(t, w.Finish())
	return file.Bytes()
}

func sample(t testing.TB) []byte { return written(t, sampleHeader, []byte("one"), []byte("two")) }

func verify(file []byte) error {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return err
	}
	return r.Verify()
}

func TestReadsWhatWasWritten(t *testing.T) {
	r, err := NewReader(bytes.NewReader(sample(t)))
	require.NoError(t, err)
	require.Equal(t, sampleHeader, r.Header)
	for _, want := range []string{"one", "two"} {
		part, err := r.Part()
		require.NoError(t, err)
		require.Equal(t, want, string(part))
	}
	require.NoError(t, r.Finish())
}

func TestEveryCutAndFlipIsRefused(t *testing.T) {
	file := sample(t)
	require.NoError(t, verify(file))
	for at := range file {
		require.ErrorIs(t, verify(file[:at]), ErrCut, "cut at %d", at)
		for bit := range 8 {
			flipped, want := slices.Clone(file), ErrDamaged
			if flipped[at] ^= 1 << bit; at < len(magic) {
				want = ErrNotBackup
			}
			require.ErrorIs(t, verify(flipped), want, "flip in byte %d", at)
		}
	}
	require.ErrorIs(t, verify(append(file, '\n')), ErrDamaged)
}

func TestFramesCannotBeDroppedOrSwapped(t *testing.T) {
	const frame, end = 12 + len("one"), 12
	file := sample(t)
	second := len(file) - end - frame
	start, one, two, last := file[:second-frame], file[second-frame:second], file[second:second+frame], file[second+frame:]
	require.NoError(t, verify(slices.Concat(start, one, two, last)))
	require.ErrorIs(t, verify(slices.Concat(start, two, one, last)), ErrDamaged)
	require.ErrorIs(t, verify(slices.Concat(start, one, last)), ErrDamaged)
}

func TestNewerFormatIsNamed(t *testing.T) {
	start := bigEndian.AppendUint32([]byte(magic), Format+1)
	err := verify(bigEndian.AppendUint32(start, crc32.Checksum(start, castagnoli)))
	require.ErrorIs(t, err, ErrNewer)
	require.ErrorContains(t, err, "it has format 2, and this one reads 1")
}

// A file that is accepted is exactly what a writer makes of its parts.
func FuzzReader(f *testing.F) {
	f.Add(sample(f))
	f.Add(written(f, Header{}))
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, file []byte) {
		if verify(file) != nil {
			return
		}
		r, err := NewReader(bytes.NewReader(file))
		require.NoError(t, err)
		var parts [][]byte
		for part, err := r.Part(); err == nil; part, err = r.Part() {
			parts = append(parts, part)
		}
		require.Equal(t, file, written(t, r.Header, parts...))
	})
}
