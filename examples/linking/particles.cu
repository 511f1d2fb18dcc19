struct Particle {
  float position;
  int bounces;
};

struct Colour {
  unsigned char red, green, blue;
};

// Defined in Rust.
extern "C" __device__ Particle bounce(Particle particle, float wall);

extern "C" __device__ Particle advance(Particle particle, float step) {
  particle.position += step;
  return particle.position > 10 ? bounce(particle, 10) : particle;
}

extern "C" __device__ Colour tint(Colour colour, signed char shift, bool swap, const int *green) {
  unsigned char red = colour.red + shift / 2;
  return swap ? Colour{colour.blue, (unsigned char)*green, red} : Colour{red, colour.green, colour.blue};
}
