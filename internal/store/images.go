package store

import (
	"database/sql"
	"errors"
	"slices"

	"example.com/pinch/plugin"
)

// pieceBytes bounds a row of image data, since SQLite copies a row twice to write it.
const pieceBytes = 256 << 10

// addMessage stores a message's images as bytes, apart from its JSON.
func (t *tx) addMessage(sessionID string, m Message) {
	var images [][]byte
	parts, err := plugin.EncodeJSON(withoutImageData(m.Parts, &images))
	if err != nil && t.err == nil {
		t.err = err
	}
	t.exec(`INSERT INTO messages VALUES (?, ?, ?, ?, ?, CAST(? AS TEXT), ?)`, sessionID, m.Seq, m.At.UnixMilli(), string(m.Role), m.Model, parts, m.Head)
	for image, data := range images {
		for start := 0; start < len(data); start += pieceBytes {
			t.exec(`INSERT INTO images VALUES (?, ?, ?, ?, ?, ?)`, sessionID, m.Seq, image, start, len(data), data[start:min(start+pieceBytes, len(data))])
		}
	}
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

// loadImages needs s.mu.
func (s *Store) loadImages(sessionID string, m *Message) error {
	images := plugin.ImagesOf(m.Parts)
	if len(images) == 0 {
		return nil
	}
	return s.scan(func(rows *sql.Rows) error {
		var image, size int
		var piece sql.RawBytes
		if err := rows.Scan(&image, &size, &piece); err != nil {
			return err
		}
		if image < 0 || image >= len(images) || size < 0 || size > 1<<30 {
			return errors.New("an image belongs to no message")
		}
		if images[image].Data == nil {
			images[image].Data = make([]byte, 0, size)
		}
		images[image].Data = append(images[image].Data, piece...)
		return nil
	}, `SELECT image, size, data FROM images WHERE session_id = ? AND seq = ? ORDER BY image, start`, sessionID, m.Seq)
}
