"""The window: the picture at its shape and the right way up, a bar for the position, and a title."""

import os
import sys

import pygame
from pygame._sdl2.video import SCALEQUALITY_LINEAR, Renderer, Texture

from segcodec.cli.player.colour import ScreenColours
from segcodec.codec.video import Frame, VideoFormat

DESKTOP_SHARE = 0.9  # the most of either side that a new window takes
LEAST_SIDE = 320  # a smaller picture is enlarged
BAR_HEIGHT = 8
_BAR_COLOURS = ("gray25", "white")
_CARDS = ("/dev/dri", "/dev/nvidiactl", "/dev/dxg")

Size = tuple[float, float]


def upright_size(format: VideoFormat) -> Size:
    """In square pixels, after the rotation."""
    return _turned((float(format.width * (format.aspect or 1)), format.height), format)


def _turned(size: Size, format: VideoFormat) -> Size:
    return size[::-1] if format.rotation % 180 else size


def _scaled(size: Size, bounds: Size, most: float = float("inf")) -> tuple[int, int]:
    scale = min(bounds[0] / size[0], bounds[1] / size[1], most)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _avoid_emulated_graphics() -> None:
    """With no graphics card, X11's OpenGL runs on the CPU, at several times the cost of SDL's own drawing."""
    if sys.platform == "linux" and "DISPLAY" in os.environ and not any(map(os.path.exists, _CARDS)):
        os.environ.setdefault("SDL_RENDER_DRIVER", "software")
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")


class Window:
    """The graphics card, if there is one, scales and turns the picture."""

    def __init__(self, format: VideoFormat) -> None:
        _avoid_emulated_graphics()
        pygame.display.init()
        if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
            raise pygame.error("there is no screen")  # SDL would play to nobody
        self._format = format
        width, height = desktop = max(pygame.display.get_desktop_sizes())
        upright = upright_size(format)
        size = _scaled(
            upright, (DESKTOP_SHARE * width, DESKTOP_SHARE * height), max(1, LEAST_SIDE / max(upright))
        )
        self.window = pygame.Window("segcodec", size, resizable=True, allow_high_dpi=True)
        self.renderer = Renderer(self.window)
        # Twice the desktop's size allows for a dense screen, and keeps within what a texture can hold.
        texture_size = _scaled((format.width, format.height), (2 * max(desktop), 2 * max(desktop)), 1)
        self._colours = ScreenColours(format, texture_size)
        self._texture = Texture(
            self.renderer, texture_size, streaming=True, scale_quality=SCALEQUALITY_LINEAR
        )
        self._loaded = self._fullscreen = False

    def close(self) -> None:
        del self._texture, self.renderer
        self.window.destroy()
        pygame.display.quit()

    def toggle_fullscreen(self) -> None:
        self._fullscreen = not self._fullscreen
        if self._fullscreen:
            self.window.set_fullscreen(desktop=True)
        else:
            self.window.set_windowed()

    def set_title(self, title: str) -> None:
        if title != self.window.title:
            self.window.title = title

    def load(self, frame: Frame) -> None:
        pixels = self._colours.convert(frame)
        size = pixels.width, pixels.height
        self._texture.update(pygame.image.frombuffer(pixels, size, "BGRA", pixels.line_size))
        self._loaded = True

    def draw(self, progress: float | None) -> None:
        """Draws the last frame that was loaded and, with a `progress` from 0 to 1, the bar."""
        format, view = self._format, self.renderer.get_viewport()
        self.renderer.draw_color = "black"
        self.renderer.clear()
        if self._loaded:
            place = pygame.Rect((0, 0), _turned(_scaled(upright_size(format), view.size), format))
            place.center = view.center
            # SDL flips first and turns clockwise; the stream turns anticlockwise and then flips.
            angle = format.rotation if format.mirrored else -format.rotation
            self._texture.draw(dstrect=place, angle=angle, flip_x=format.mirrored)
        if progress is not None:
            for colour, share in zip(_BAR_COLOURS, (1, progress), strict=True):
                self.renderer.draw_color = colour
                self.renderer.fill_rect((0, view.bottom - BAR_HEIGHT, round(share * view.width), BAR_HEIGHT))

    def present(self) -> None:
        self.renderer.present()
