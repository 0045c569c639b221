// Package spelling guesses what a mistyped name was meant to be.
package spelling

import (
	"strings"

	"github.com/hbollon/go-edlib"
)

// Nearest returns the choice that a word is a likely slip for, or "". Letter
// case and separators do not count, and a long choice allows two slips.
func Nearest(word string, choices []string) string {
	typed := fold(word)
	best, fewest := "", 3
	for _, choice := range choices {
		meant, allowed := fold(choice), 1
		if len(meant) >= 8 {
			allowed = 2
		}
		if len(typed) > len(meant)+allowed {
			continue
		}
		// This distance counts a swap of neighbours as one slip.
		slips := edlib.OSADamerauLevenshteinDistance(string(typed), string(meant))
		if slips <= allowed && slips < fewest {
			best, fewest = choice, slips
		}
	}
	return best
}

// DidYouMean returns a clause that ends an error with the choice, or "" for none.
func DidYouMean(choice string) string {
	if choice == "" {
		return ""
	}
	return "; did you mean " + choice + "?"
}

func fold(word string) (letters []rune) {
	for _, r := range strings.ToLower(word) {
		if r != '_' && r != '-' && r != ' ' {
			letters = append(letters, r)
		}
	}
	return letters
}
