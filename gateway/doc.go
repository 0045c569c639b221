// Package gateway serves an engine over HTTP, in the APIs of OpenAI and Anthropic,
// with a web page for its owner.
//
// [New] builds a [Server]. Run it with [Server.Start] and [Server.Shutdown], or
// mount it in a server of your own.
package gateway
