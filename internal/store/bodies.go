package store

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"example.com/pinch/plugin"
)

// pieceBytes bounds a row of image data, since SQLite copies a row twice to write it.
const pieceBytes = 256 << 10

// A body is what a message says, in its stored form.
type body struct {
	// parts is JSON, which lacks the data of the images.
	parts  []byte
	images [][]byte
}

func bodyOf(parts []plugin.Part) (b body, err error) {
	stripped := withoutImageData(parts, &b.images)
	b.parts, err = plugin.EncodeJSON(stripped)
	return b, err
}

func withoutImageData(parts []plugin.Part, images *[][]byte) []plugin.Part {
	parts = slices.Clone(parts)
	for i, part := range parts {
		if part.Image != nil {
			*images = append(*images, part.Image.Data)
			parts[i].Image = &plugin.Image{MediaType: part.Image.MediaType}
		} else if part.Result != nil {
			result := *part.Result
			result.Parts = withoutImageData(result.Parts, images)
			parts[i].Result = &result
		}
	}
	return parts
}

// digest covers the session's owner, so that nobody's text outlives its erasure for another's sake.
func (b body) digest(session *Session) []byte {
	h := sha256.New()
	_, _ = fmt.Fprintf(h, "%q%q%q", session.Agent, session.Account, session.User)
	for _, data := range append([][]byte{b.parts}, b.images...) {
		_, _ = fmt.Fprintf(h, "%d:", len(data))
		h.Write(data)
	}
	return h.Sum(nil)[:16]
}

// addBody stores a body unless the session's owner has it, and returns its id.
func (t *tx) addBody(session *Session, b body) (id int64) {
	digest := b.digest(session)
	readID := func(rows *sql.Rows) error { return rows.Scan(&id) }
	t.scan(readID, `SELECT id FROM bodies WHERE digest = ?`, digest)
	if id != 0 {
		return id
	}
	t.scan(readID, `INSERT INTO bodies (digest, parts) VALUES (?, CAST(? AS TEXT)) RETURNING id`, digest, b.parts)
	for image, data := range b.images {
		for start := 0; start < len(data); start += pieceBytes {
			t.exec(`INSERT INTO images VALUES (?, ?, ?, ?, ?)`, id, image, start, len(data), data[start:min(start+pieceBytes, len(data))])
		}
	}
	return id
}

var errStrayImage = errors.New("an image belongs to no message")

// loadImages gives the images among a body's parts their data. It needs s.mu.
func (s *Store) loadImages(bodyID int64, parts []plugin.Part) error {
	images := plugin.ImagesOf(parts)
	if len(images) == 0 {
		return nil
	}
	var data [][]byte
	err := s.scan(func(rows *sql.Rows) (err error) {
		data, err = appendPiece(data, rows)
		return err
	}, `SELECT image, size, data FROM images WHERE body = ? ORDER BY image, start`, bodyID)
	if len(data) > len(images) {
		return errStrayImage
	}
	for i := range data {
		images[i].Data = data[i]
	}
	return err
}

// appendPiece adds a row of image, size and data to the images that have been read.
func appendPiece(images [][]byte, rows *sql.Rows) ([][]byte, error) {
	var image, size int
	var piece sql.RawBytes
	if err := rows.Scan(&image, &size, &piece); err != nil {
		return nil, err
	}
	if image < 0 || image > 1<<20 || size < 0 || size > 1<<30 {
		return nil, errStrayImage
	}
	// An image without data has no row.
	for len(images) <= image {
		images = append(images, nil)
	}
	if images[image] == nil {
		images[image] = make([]byte, 0, size)
	}
	images[image] = append(images[image], piece...)
	return images, nil
}
