// Package gateway serves an engine over HTTP, in the APIs of OpenAI and Anthropic.
package gateway
