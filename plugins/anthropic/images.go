package anthropic

import (
	"bytes"
	"image"
	_ "image/gif" // Each registers its format with DecodeConfig.
	_ "image/jpeg"
	_ "image/png"
	"slices"

	"example.com/pinch/plugin"
)

// Claude shrinks an image for its API only if that comes on stdin, and outside any tool's result.
const (
	// maxImageBytes is 5 MB in base64.
	maxImageBytes = 5_000_000 * 3 / 4
	maxImageSide  = 8000
)

func needsShrinking(picture *plugin.Image) bool {
	// Of a format that cannot be read, the bytes alone decide.
	size, _, _ := image.DecodeConfig(bytes.NewReader(picture.Data))
	return len(picture.Data) > maxImageBytes || max(size.Width, size.Height) > maxImageSide
}

func hasImageToShrink(message plugin.PastMessage) bool {
	return slices.ContainsFunc(plugin.ImagesOf(message.Parts), needsShrinking)
}

// withLargeImagesOutside moves the images that need shrinking from a message's results to its end.
func withLargeImagesOutside(parts []plugin.Part) []plugin.Part {
	parts = slices.Clone(parts)
	for i := range len(parts) {
		if parts[i].Result == nil {
			continue
		}
		result := *parts[i].Result
		result.Parts = slices.Clone(result.Parts)
		for j, part := range result.Parts {
			if part.Image != nil && needsShrinking(part.Image) {
				result.Parts[j], parts = plugin.Part{Text: "(image, attached)"}, append(parts, part)
			}
		}
		parts[i].Result = &result
	}
	return parts
}
