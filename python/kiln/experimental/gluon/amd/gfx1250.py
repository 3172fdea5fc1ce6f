"""A chip that Kiln does not compile for. A file that serves several chips can still import this."""


class TensorDescriptor:
    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("Kiln does not compile for gfx1250")

    @classmethod
    def from_tensor(cls, *args: object, **kwargs: object) -> "TensorDescriptor":
        return cls()
