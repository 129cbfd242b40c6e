"""How a call of a server's tool fails. The model reads the name and the text, so neither holds a secret."""


class ToolError(Exception):
    """The server answered with an error."""


class ServerUnavailable(Exception):
    """The request did not get as far as the tool."""


class ConnectionLost(Exception):
    """The request may have got as far as the tool, and no answer came back."""


class Unfit(Exception):
    """A server's listing is beyond a limit."""
